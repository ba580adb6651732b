//! A whole key in the shape that is written: `key`, or `[bound, key]` if it has bound parts.

use std::any::TypeId;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::SharedKey;
use crate::types::{Key, Stored, View};

pub(super) struct WholeKey<B: Key, K: Key>(pub Stored<B, K>);

impl<B: Key, K: Key> WholeKey<B, K> {
    pub fn of(key: View<'_, B, K>) -> Self {
        Self(<(B, K)>::store(key))
    }

    pub fn view(&self) -> View<'_, B, K> {
        <(B, K)>::view(&self.0)
    }

    fn is_unbound() -> bool {
        TypeId::of::<B>() == TypeId::of::<()>()
    }
}

impl<B: Key, K: Key> PartialEq for WholeKey<B, K> {
    fn eq(&self, other: &Self) -> bool {
        <(B, K)>::matches(self.view(), &other.0)
    }
}

impl<B: SharedKey, K: SharedKey> Serialize for WholeKey<B, K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match Self::is_unbound() {
            true => self.0.1.serialize(serializer),
            false => self.0.serialize(serializer),
        }
    }
}

impl<'de, B: SharedKey, K: SharedKey> Deserialize<'de> for WholeKey<B, K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !Self::is_unbound() {
            return Deserialize::deserialize(deserializer).map(Self);
        }
        let nothing = IntoDeserializer::<D::Error>::into_deserializer(());
        let bound = Deserialize::deserialize(nothing)?;
        Ok(Self((bound, Deserialize::deserialize(deserializer)?)))
    }
}
