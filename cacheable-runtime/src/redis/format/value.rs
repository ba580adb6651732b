//! A value as MessagePack, with named fields so that a changed struct cannot be misread by position.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::ser::{self, Error as _};

use super::entry::MAX_PAYLOAD_BYTES;

type Error = rmp_serde::encode::Error;

pub(crate) fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, &'static str> {
    let bytes = rmp_serde::to_vec_named(value).map_err(|_| "a value that fails to serialize")?;
    if bytes.len() > MAX_PAYLOAD_BYTES {
        return Err("a value of over 1 MiB");
    }
    match value.serialize(NilCheck::OUTSIDE_SOME) {
        Ok(()) => Ok(bytes),
        Err(_) => {
            Err("a value that holds `Some(None)` or `Some(())`, which would come back as `None`")
        }
    }
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    rmp_serde::from_slice(bytes).ok()
}

/// Walks a value, and fails at a `Some` whose content MessagePack writes as it writes `None`.
#[derive(Clone, Copy)]
struct NilCheck {
    inside_some: bool,
}

impl NilCheck {
    const OUTSIDE_SOME: Self = Self { inside_some: false };
}

macro_rules! methods {
    ($($name:ident($($argument:ty),*))* => $output:ty = $result:expr) => {$(
        fn $name(self, $(_: $argument),*) -> Result<$output, Error> {
            Ok($result)
        }
    )*};
}

impl ser::Serializer for NilCheck {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    methods! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128) serialize_f32(f32) serialize_f64(f64)
        serialize_unit_struct(&'static str)
        serialize_unit_variant(&'static str, u32, &'static str)
        => () = ()
    }

    methods! {
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_struct(&'static str, usize) serialize_tuple_struct(&'static str, usize)
        serialize_tuple_variant(&'static str, u32, &'static str, usize)
        serialize_struct_variant(&'static str, u32, &'static str, usize)
        => Self = Self::OUTSIDE_SOME
    }

    fn serialize_none(self) -> Result<(), Error> {
        if self.inside_some {
            return Err(Error::custom("nil inside `Some`"));
        }
        Ok(())
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.serialize_none()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(Self { inside_some: true })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(Self::OUTSIDE_SOME)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! compounds {
    ($($compound:ident { $($name:ident($($label:ty)?))* })*) => {$(
        impl ser::$compound for NilCheck {
            type Ok = ();
            type Error = Error;

            $(fn $name<T: Serialize + ?Sized>(&mut self, $(_: $label,)? part: &T) -> Result<(), Error> {
                part.serialize(*self)
            })*

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
