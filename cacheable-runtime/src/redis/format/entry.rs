//! What an entry's key holds: a lease, a value or a null marker.

use std::time::Duration;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const FORMAT: &[u8; 2] = b"c1";
const LEASE: u8 = b'L';
const VALUE: u8 = b'V';
const NULL: u8 = b'N';

/// The format, kind, generation and token: enough to tell any two entries apart. `swap.lua`
/// compares this many bytes.
const HEAD_BYTES: usize = 19;

/// The largest encoded value that Redis is given or trusted with.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 1024 * 1024;

/// No entry lives longer, which keeps every sum of times in range.
pub(crate) const LONGEST_LIFE: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

#[derive(Debug, PartialEq)]
pub(crate) struct Entry<'a> {
    /// The [`digest`] of the method's generation when the load began.
    pub generation: u64,
    /// Identifies the load.
    pub token: u64,
    /// `None` for a lease.
    pub content: Option<Content<'a>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Content<'a> {
    /// The [`digest`] of the method's `version`.
    pub version: u64,
    pub lifetime: Duration,
    /// `None` for a null marker.
    pub payload: Option<&'a [u8]>,
}

impl<'a> Entry<'a> {
    pub fn encode(&self, redis_key: &str) -> Vec<u8> {
        let (kind, payload) = match self.content.as_ref().map(|content| content.payload) {
            None => (LEASE, &[][..]),
            Some(None) => (NULL, &[][..]),
            Some(Some(payload)) => (VALUE, payload),
        };
        let mut bytes = Vec::with_capacity(HEAD_BYTES + 24 + payload.len());
        bytes.extend(FORMAT);
        bytes.push(kind);
        bytes.extend(self.generation.to_be_bytes());
        bytes.extend(self.token.to_be_bytes());
        if let Some(content) = &self.content {
            bytes.extend(content.version.to_be_bytes());
            bytes.extend((content.lifetime.as_millis() as u64).to_be_bytes());
            bytes.extend(payload);
        }
        bytes.extend(checksum(redis_key, &bytes));
        bytes
    }

    pub fn decode(redis_key: &str, bytes: &'a [u8]) -> Option<Self> {
        let (bytes, sum) = bytes.split_last_chunk()?;
        if *sum != checksum(redis_key, bytes) {
            return None;
        }
        let (&kind, mut rest) = bytes.strip_prefix(FORMAT)?.split_first()?;
        let (generation, token) = (take_number(&mut rest)?, take_number(&mut rest)?);
        let content = match kind {
            LEASE => None,
            VALUE | NULL if rest.len() <= 16 + MAX_PAYLOAD_BYTES => Some(Content {
                version: take_number(&mut rest)?,
                lifetime: Duration::from_millis(take_number(&mut rest)?),
                payload: (kind == VALUE).then_some(rest),
            }),
            _ => return None,
        };
        Some(Self { generation, token, content })
    }
}

/// The part of whatever a key holds that a swap compares.
pub(crate) fn head(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(HEAD_BYTES)]
}

/// A hash that is the same in every process, on every platform and in every release.
pub(crate) fn digest(bytes: &[u8]) -> u64 {
    xxh3_64(bytes)
}

/// Covers the key's name too, so that an entry copied to another key is refused.
fn checksum(redis_key: &str, bytes: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(bytes, digest(redis_key.as_bytes())).to_be_bytes()
}

fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let (number, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u64::from_be_bytes(*number))
}
