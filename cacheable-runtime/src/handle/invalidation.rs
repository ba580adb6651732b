//! Writes that are prepared before a change to the database and made after it, however it ends.

use std::{fmt, mem, thread};

use super::Handle;
use crate::engine::write::{Target, as_one_step};
use crate::shard::step::Certainty;
use crate::tier::{Announcement, Receipt};
use crate::types::{Key, Value};

/// The targets of one `#[cache_evict]` call.
#[doc(hidden)]
#[derive(Default)]
pub struct Invalidation(Vec<Box<dyn Target>>);

/// A target whose key comes from the body's result.
pub struct UnknownKey<K, V> {
    handle: Handle<K, V>,
    position: usize,
}

#[doc(hidden)]
impl Invalidation {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn key<K: Key, V: Value>(&mut self, handle: &Handle<K, V>, key: K::Arg<'_>) {
        self.0.push(handle.one_key(key));
    }

    pub fn all<K: Key, V: Value>(&mut self, handle: &Handle<K, V>) {
        self.0.push(handle.every_key());
    }

    pub fn unknown<K: Key, V: Value>(&mut self, handle: Handle<K, V>) -> UnknownKey<K, V> {
        let position = self.0.len();
        self.0.push(handle.unknown_key());
        UnknownKey { handle, position }
    }

    pub fn learn<K: Key, V: Value>(&mut self, unknown: &UnknownKey<K, V>, key: K::Arg<'_>) {
        self.0[unknown.position] = unknown.handle.one_key(key);
    }

    /// The body has returned.
    pub fn finish(mut self) -> Receipt {
        as_one_step(&mem::take(&mut self.0), Certainty::Finished, Announcement::default())
    }
}

impl Drop for Invalidation {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            as_one_step(&self.0, Certainty::InDoubt, Announcement::default());
        }
    }
}

/// Invalidates a key when it is dropped. Get it from [`Handle::invalidate_on_drop`].
#[must_use = "this invalidates the key at once unless it is kept until the transaction ends"]
pub struct InvalidateOnDrop(Invalidation);

impl InvalidateOnDrop {
    pub(crate) fn new<K: Key, V: Value>(handle: &Handle<K, V>, key: K::Arg<'_>) -> Self {
        let mut invalidation = Invalidation::default();
        invalidation.key(handle, key);
        Self(invalidation)
    }

    /// Adds another's keys, so that all are invalidated in one step.
    pub fn and(mut self, mut other: Self) -> Self {
        // The longer list stays where it is, so that joining many takes linear time either way round.
        if self.0.0.len() < other.0.0.len() {
            mem::swap(&mut self, &mut other);
        }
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
