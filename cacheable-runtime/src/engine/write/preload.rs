//! Warming many keys from one query, without undoing the writes that overtake it.

use std::collections::HashSet;

use crate::engine::key::KeyOf;
use crate::engine::{AnyMethod, Options};
use crate::sync::Mutex;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::SeqCst;
use crate::time::Nanos;
use crate::types::{Key, ValueSlot};

/// A preload that this many writes overtake stores no more.
const MAX_SKIPPED: usize = 65_536;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PreloadId(u64);

/// A method's preloads that are under way. One that is not listed stores nothing.
///
/// A write tells these, and a preload asks them, under the lock of the key's shard.
#[derive(Default)]
pub(in crate::engine) struct Preloads {
    is_any_running: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    running: Vec<PreloadRecord>,
    issued: u64,
}

struct PreloadRecord {
    id: PreloadId,
    /// A key that was held then may have been read too early, even if it is free by now.
    started_at: Nanos,
    written: HashSet<u64>,
}

impl Preloads {
    #[inline]
    pub fn skip(&self, hash: u64) {
        self.retain(|preload| {
            preload.written.insert(hash);
            preload.written.len() <= MAX_SKIPPED
        });
    }

    pub fn void_all(&self) {
        self.retain(|_| false);
    }

    #[inline]
    fn retain(&self, keep: impl FnMut(&mut PreloadRecord) -> bool) {
        if self.is_any_running.load(SeqCst) {
            let mut state = self.state.lock();
            state.running.retain_mut(keep);
            self.is_any_running.store(!state.running.is_empty(), SeqCst);
        }
    }

    /// When the preload began, unless it is not to store this key.
    fn start_for(&self, id: PreloadId, hash: u64) -> Option<Nanos> {
        let state = self.state.lock();
        let preload = state.running.iter().find(|preload| preload.id == id)?;
        (!preload.written.contains(&hash)).then_some(preload.started_at)
    }
}

impl dyn AnyMethod + '_ {
    pub fn start_preload(&self) -> PreloadId {
        let core = self.core();
        let (preloads, now) = (&core.preloads, core.meter.clock.now());
        let mut state = preloads.state.lock();
        state.issued += 1;
        let id = PreloadId(state.issued);
        if !core.context.disabled {
            state.running.push(PreloadRecord { id, started_at: now, written: HashSet::new() });
            preloads.is_any_running.store(true, SeqCst);
        }
        drop(state);
        let in_doubt = self.keys_in_doubt(now);
        preloads.retain(|preload| {
            preload.written.extend(in_doubt.iter().filter(|_| preload.id == id));
            true
        });
        id
    }

    pub fn end_preload(&self, id: PreloadId) {
        self.core().preloads.retain(|preload| preload.id != id);
    }
}

impl<B: Key, K: Key> KeyOf<'_, B, K> {
    /// Returns whether the row was stored.
    pub fn warm(&self, id: PreloadId, value: &mut dyn ValueSlot, options: &Options) -> bool {
        if value.item().is_some() {
            self.admit();
        }
        self.store(value, options, |shard, _| {
            let started_at = self.method.core.preloads.start_for(id, self.hash);
            started_at.is_some_and(|started_at| !shard.holds.cover(self.hash, started_at))
        })
    }
}
