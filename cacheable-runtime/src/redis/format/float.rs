//! A float in a key is a string, since JSON has no infinity. A NaN is followed by its bits.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::types::float::FloatKey;

macro_rules! as_strings {
    ($($float:ident $bits:ident),*) => {$(
        impl Serialize for FloatKey<$bits> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match $float::from_bits(self.0).is_nan() {
                    true => serializer.collect_str(&format_args!("NaN{}", self.0)),
                    false => serializer.collect_str(&format_args!("{self:?}")),
                }
            }
        }

        impl<'de> Deserialize<'de> for FloatKey<$bits> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                let bits = match text.strip_prefix("NaN") {
                    Some(bits) => bits.parse().ok(),
                    None => text.parse().ok().map($float::to_bits),
                };
                bits.map(Self).ok_or_else(|| Error::custom("not a float"))
            }
        }
    )*};
}

as_strings!(f32 u32, f64 u64);
