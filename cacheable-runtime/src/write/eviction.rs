//! Writes that are prepared before a change to the database and made after it, however it ends.

use std::{fmt, mem, thread};

use super::{Certainty, Receipt, Write, as_one_step};
use crate::handle::Handle;
use crate::types::{Key, Value};

/// The targets of one `#[cache_evict]` call.
#[doc(hidden)]
#[derive(Default)]
pub struct Eviction(Vec<Box<dyn Write>>);

/// A target whose key comes from the body's result.
pub struct UnknownKey<K, V> {
    handle: Handle<K, V>,
    position: usize,
}

#[doc(hidden)]
impl Eviction {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn key<K: Key, V: Value>(&mut self, handle: &Handle<K, V>, key: K::Arg<'_>) {
        self.0.push(handle.0.key_write(K::view_arg(&key)));
    }

    pub fn all<K: Key, V: Value>(&mut self, handle: &Handle<K, V>) {
        self.0.push(handle.0.clearing_write());
    }

    pub fn unknown<K: Key, V: Value>(&mut self, handle: Handle<K, V>) -> UnknownKey<K, V> {
        let position = self.0.len();
        self.0.push(handle.0.unknown_key_write());
        UnknownKey { handle, position }
    }

    pub fn learn<K: Key, V: Value>(&mut self, unknown: &UnknownKey<K, V>, key: K::Arg<'_>) {
        self.0[unknown.position] = unknown.handle.0.key_write(K::view_arg(&key));
    }

    /// The body has returned.
    pub fn finish(mut self) -> Receipt {
        as_one_step(&mem::take(&mut self.0), Certainty::Finished)
    }
}

impl Drop for Eviction {
    fn drop(&mut self) {
        as_one_step(&self.0, Certainty::InDoubt);
    }
}

/// Invalidates a key when it is dropped. Get it from [`Handle::invalidate_on_drop`].
#[must_use = "this invalidates the key at once unless it is kept until the transaction ends"]
pub struct InvalidateOnDrop(Eviction);

impl InvalidateOnDrop {
    pub(crate) fn new<K: Key, V: Value>(handle: &Handle<K, V>, key: K::Arg<'_>) -> Self {
        let mut eviction = Eviction::default();
        eviction.key(handle, key);
        Self(eviction)
    }

    /// Adds another's keys, so that all are invalidated in one step.
    pub fn and(mut self, mut other: Self) -> Self {
        self.0.0.append(&mut other.0.0);
        self
    }

    /// Invalidates now, as dropping would, and returns the receipt.
    pub fn finish(mut self) -> Receipt {
        mem::take(&mut self.0).finish()
    }
}

impl Drop for InvalidateOnDrop {
    fn drop(&mut self) {
        if !thread::panicking() {
            mem::take(&mut self.0).finish();
        }
    }
}

impl fmt::Debug for InvalidateOnDrop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InvalidateOnDrop").finish_non_exhaustive()
    }
}
