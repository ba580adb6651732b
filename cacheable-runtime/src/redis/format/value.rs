//! A value as MessagePack, with named fields so that a changed struct cannot be misread by position.
//!
//! It is written as for a human reader, because `flatten`, `tag` and `untagged` always read that form.

use rmp_serde::{Deserializer, Serializer};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::entry::{MAX_PAYLOAD_BYTES, Origin};

const UNEQUAL: &str = "a value that does not decode back to an equal one, as with `serde(skip)`, `Some(None)` or a NaN";

pub(crate) fn encode<T: Serialize + DeserializeOwned + PartialEq>(
    value: &T,
) -> Result<Vec<u8>, &'static str> {
    let mut bytes = Vec::new();
    let mut serializer = Serializer::new(&mut bytes).with_struct_map().with_human_readable();
    value.serialize(&mut serializer).map_err(|_| "a value that fails to serialize")?;
    match bytes.len() {
        0..=MAX_PAYLOAD_BYTES if decode_readable(&bytes).is_some_and(|it: T| it == *value) => {
            Ok(bytes)
        }
        0..=MAX_PAYLOAD_BYTES => Err(UNEQUAL),
        _ => Err("a value of over 1 MiB"),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], origin: Origin) -> Option<T> {
    match origin {
        Origin::Position(_) => decode_readable(bytes),
        Origin::Generation(_) => rmp_serde::from_slice(bytes).ok(),
    }
}

fn decode_readable<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    T::deserialize(&mut Deserializer::from_read_ref(bytes).with_human_readable()).ok()
}
