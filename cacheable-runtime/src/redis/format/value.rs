//! A value as MessagePack, with named fields so that a changed struct cannot be misread by position.
//!
//! It is written as for a human reader, because `flatten`, `tag` and `untagged` always read that form.

use rmp_serde::{Deserializer, Serializer};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::entry::{MAX_PAYLOAD_BYTES, Origin};

const USUAL_BYTES: usize = 256;

const UNEQUAL: &str = "a value that does not decode back to an equal one, as with `serde(skip)`, `Some(None)` or a NaN";

pub(crate) fn encode<T: Serialize + DeserializeOwned + PartialEq>(
    value: &T,
) -> Result<Vec<u8>, &'static str> {
    let bytes = write(value, true).ok_or("a value that fails to serialize")?;
    match bytes.len() {
        0..=MAX_PAYLOAD_BYTES if read(&bytes, true).is_some_and(|it: T| it == *value) => Ok(bytes),
        0..=MAX_PAYLOAD_BYTES => Err(UNEQUAL),
        _ => Err("a value of over 1 MiB"),
    }
}

pub(crate) fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8], origin: Origin) -> Option<T> {
    read(bytes, matches!(origin, Origin::Position(_)))
}

fn write<T: Serialize>(value: &T, is_readable: bool) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    let mut serializer = Serializer::new(&mut bytes).with_struct_map();
    let written = match is_readable {
        true => value.serialize(&mut serializer.with_human_readable()),
        false => value.serialize(&mut serializer),
    };
    written.ok().map(|()| bytes)
}

/// A value that would take more bytes than it came from has a field that its writer did not know, and
/// which `serde` has filled with `None` or a default. The bytes themselves differ with a map's order.
fn read<T: Serialize + DeserializeOwned>(bytes: &[u8], is_readable: bool) -> Option<T> {
    let mut deserializer = Deserializer::from_read_ref(bytes);
    let value = match is_readable {
        true => T::deserialize(&mut deserializer.with_human_readable()),
        false => T::deserialize(&mut deserializer),
    };
    value.ok().filter(|value| write(value, is_readable).is_some_and(|it| it.len() <= bytes.len()))
}
