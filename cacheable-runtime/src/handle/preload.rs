//! Warming many keys from one query.

use std::fmt;

use super::Handle;
use crate::dependency::scope;
use crate::engine::write::PreloadId;
use crate::types::{Key, Value};

/// Stores the rows of one query. Get it from [`Handle::preload`] before the query starts.
#[must_use = "`add` each row, then call `finish`"]
pub struct Preload<K: Key, V: Value> {
    handle: Handle<K, V>,
    id: PreloadId,
    stored: u64,
}

impl<K: Key, V: Value> Preload<K, V> {
    pub(crate) fn start(handle: Handle<K, V>) -> Self {
        let id = handle.0.keys.method().start_preload();
        Self { handle, id, stored: 0 }
    }

    /// Stores a row now, unless its key has been written since the preload began. Inside a
    /// transaction, where the row may not be committed, it only invalidates the key.
    pub fn add(&mut self, key: K::Arg<'_>, value: V) {
        if scope::is_in_transaction() {
            return drop(self.handle.invalidate(key));
        }
        let (Handle(keys, conversions), key) = (&self.handle, K::view_arg(&key));
        let is_stored = conversions
            .store(value, |value| keys.at(key, |key| key.preload(self.id, value, &keys.options)));
        self.stored += u64::from(is_stored);
    }

    /// Ends the preload, and returns how many rows it stored.
    pub fn finish(self) -> u64 {
        self.stored
    }
}

impl<K: Key, V: Value> Drop for Preload<K, V> {
    fn drop(&mut self) {
        self.handle.0.keys.method().end_preload(self.id);
    }
}

impl<K: Key, V: Value> fmt::Debug for Preload<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Preload").field("stored", &self.stored).finish_non_exhaustive()
    }
}
