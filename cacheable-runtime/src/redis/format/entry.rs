//! What an entry's key holds: a lease, a value or a null marker.

use std::time::Duration;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::message::Position;

const LEASE: u8 = b'L';
const VALUE: u8 = b'V';
const NULL: u8 = b'N';

/// These include the format, kind and token: enough to tell any two entries apart. `swap.lua`
/// compares this many bytes.
const HEAD_BYTES: usize = 19;

/// The largest encoded value that Redis is given or trusted with.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 1024 * 1024;

/// No entry lives longer, which keeps every sum of times in range.
pub(crate) const LONGEST_LIFE: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// When an entry's load began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    /// Format `c2`: its node had applied every write up to here.
    Position(Position),
    /// Format `c1`, which is only read: a [`digest`] of its method's generation.
    Generation(u64),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Entry<'a> {
    pub origin: Origin,
    /// Identifies the load.
    pub token: u64,
    /// `None` for a lease.
    pub content: Option<Content<'a>>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Content<'a> {
    /// The [`digest`] of the method's `version`.
    pub version: u64,
    pub lifetime: Duration,
    /// How long before it was stored its load began.
    pub load_time: Duration,
    /// How many levels of cached calls it was built on.
    pub depth: u8,
    /// If there were any, the program that made them.
    pub program: u64,
    /// What it depends on, encoded. Format `c1` has none.
    pub patterns: &'a [u8],
    /// `None` for a null marker.
    pub payload: Option<&'a [u8]>,
}

pub(crate) fn encode(
    redis_key: &str,
    position: Position,
    token: u64,
    content: Option<Content>,
) -> Vec<u8> {
    let kind = content.as_ref().map_or(LEASE, |content| content.payload.map_or(NULL, |_| VALUE));
    let mut bytes = vec![b'c', b'2', kind];
    bytes.extend([token, position.0, position.1].into_iter().flat_map(u64::to_be_bytes));
    if let Some(content) = content {
        let Content { version, lifetime, load_time, depth, program, patterns, payload } = content;
        let [lifetime, load_time] = [lifetime, load_time].map(|time| time.as_millis() as u64);
        let numbers = [version, lifetime, load_time, depth.into(), program, patterns.len() as u64];
        bytes.extend(numbers.into_iter().flat_map(u64::to_be_bytes));
        bytes.extend(patterns);
        bytes.extend(payload.unwrap_or_default());
    }
    bytes.extend(checksum(redis_key, &bytes));
    bytes
}

impl<'a> Entry<'a> {
    pub fn decode(redis_key: &str, bytes: &'a [u8]) -> Option<Self> {
        let (bytes, sum) = bytes.split_last_chunk()?;
        let (&[b'c', format, kind], mut rest) = bytes.split_first_chunk()? else { return None };
        if *sum != checksum(redis_key, bytes) {
            return None;
        }
        let mut number = || take_number(&mut rest);
        let (origin, token) = match (format, number()?) {
            (b'1', generation) => (Origin::Generation(generation), number()?),
            (b'2', token) => (Origin::Position(Position(number()?, number()?)), token),
            _ => return None,
        };
        let content = match kind {
            LEASE => None,
            VALUE | NULL => {
                let (version, lifetime) = (number()?, Duration::from_millis(number()?));
                let [load_time, depth, program, length] = match format {
                    b'2' => [number()?, number()?, number()?, number()?],
                    _ => [0; 4],
                };
                let (patterns, rest) = rest.split_at_checked(length.try_into().ok()?)?;
                let payload = Some(rest).filter(|it| it.len() <= MAX_PAYLOAD_BYTES)?;
                Some(Content {
                    version,
                    lifetime,
                    load_time: Duration::from_millis(load_time),
                    depth: depth as u8,
                    program,
                    patterns,
                    payload: (kind == VALUE).then_some(payload),
                })
            }
            _ => return None,
        };
        Some(Self { origin, token, content })
    }
}

pub(crate) fn is_first_format(bytes: &[u8]) -> bool {
    bytes.starts_with(b"c1")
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
