//! Warming many keys from one query, without undoing the writes that overtake it.

use std::collections::HashSet;
use std::fmt;

use crate::handle::Handle;
use crate::lockfree::Parcel;
use crate::method::{Method, Options, View};
use crate::time::Nanos;
use crate::types::{Key, Value};

/// A preload that this many writes overtake stores no more.
const MOST_SKIPPED: usize = 65_536;

/// Stores the rows of one query. Get it from [`Handle::preload`] before the query starts.
#[must_use = "`add` each row, then call `finish`"]
pub struct Preload<K: Key, V: Value> {
    handle: Handle<K, V>,
    id: PreloadId,
    stored: u64,
}

impl<K: Key, V: Value> Preload<K, V> {
    pub(crate) fn start(handle: Handle<K, V>) -> Self {
        let id = handle.0.start_preload();
        Self { handle, id, stored: 0 }
    }

    /// Stores a row now, unless its key has been written since the preload began.
    pub fn add(&mut self, key: K::Arg<'_>, value: V) {
        self.stored +=
            u64::from(self.handle.0.preload(self.id, K::view_arg(&key), &mut value.into_item()));
    }

    /// Ends the preload, and returns how many rows it stored.
    pub fn finish(self) -> u64 {
        self.stored
    }
}

impl<K: Key, V: Value> Drop for Preload<K, V> {
    fn drop(&mut self) {
        self.handle.0.end_preload(self.id);
    }
}

impl<K: Key, V: Value> fmt::Debug for Preload<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Preload").field("stored", &self.stored).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PreloadId(u64);

/// The preloads under way. One that is not listed stores nothing.
#[derive(Default)]
pub(crate) struct Preloads {
    running: Vec<Running>,
    issued: u64,
}

struct Running {
    id: PreloadId,
    /// A key that was held then may have been read too early, even if it is free by now.
    started_at: Nanos,
    written: HashSet<u64>,
}

impl Preloads {
    #[inline]
    pub(super) fn skip(&mut self, hash: u64) {
        self.running.retain_mut(|preload| {
            preload.written.insert(hash);
            preload.written.len() <= MOST_SKIPPED
        });
    }

    pub(super) fn void_all(&mut self) {
        self.running.clear();
    }
}

impl<B: Key, K: Key> Method<B, K> {
    pub fn start_preload(&self) -> PreloadId {
        let now = self.core.context.clock.now();
        self.locked(|state| {
            state.preloads.issued += 1;
            let id = PreloadId(state.preloads.issued);
            if !self.core.context.disabled {
                let in_doubt = state.holds.keys_in_doubt(now).into_iter().flatten();
                state.preloads.running.push(Running {
                    id,
                    started_at: now,
                    written: in_doubt.map(|(hash, _)| hash).collect(),
                });
            }
            id
        })
    }

    /// Returns whether the row was stored.
    pub fn preload(
        &self,
        id: PreloadId,
        key: View<'_, B, K>,
        value: &mut dyn Parcel,
        options: &Options,
    ) -> bool {
        let (hash, now) = (self.hash(key), self.core.context.clock.now());
        let exists = value.item().is_some();
        let terms = options.terms_for_new(value.item(), now);
        let mut stored = self.own(key);
        self.locked(|state| {
            let running = state.preloads.running.iter().find(|preload| preload.id == id);
            let is_current = running.is_some_and(|preload| {
                !preload.written.contains(&hash) && !state.holds.cover(hash, preload.started_at)
            });
            if is_current && exists {
                state.admit(&self.hasher, hash, key);
            }
            is_current && state.store.replace::<(B, K)>(hash, &mut stored, value, terms.as_ref())
        })
    }

    pub fn end_preload(&self, id: PreloadId) {
        self.locked(|state| state.preloads.running.retain(|preload| preload.id != id));
    }
}
