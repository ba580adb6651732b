//! Warming many keys from one query, without undoing the writes that overtake it.

use std::collections::HashSet;

use crate::dependency::Start;
use crate::engine::key::KeyOf;
use crate::engine::{AnyMethod, Options};
use crate::sync::Mutex;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::SeqCst;
use crate::types::{Key, ValueSlot};

/// A preload that this many writes overtake stores no more.
const MAX_SKIPPED: usize = 65_536;

#[derive(Clone, Copy)]
pub(crate) struct PreloadId {
    number: u64,
    /// A key that was held then may have been read too early, even if it is free by now.
    start: Start,
}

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
    number: u64,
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

    fn may_store(&self, id: PreloadId, hash: u64) -> bool {
        let state = self.state.lock();
        state.running.iter().any(|it| it.number == id.number && !it.written.contains(&hash))
    }
}

impl dyn AnyMethod + '_ {
    pub fn start_preload(&self) -> PreloadId {
        let core = self.core();
        core.assume_calls();
        let (preloads, now) = (&core.preloads, core.meter.clock.now());
        let mut state = preloads.state.lock();
        state.issued += 1;
        let id = PreloadId { number: state.issued, start: core.context.tracker.start(now) };
        if !core.context.disabled {
            state.running.push(PreloadRecord { number: id.number, written: HashSet::new() });
            preloads.is_any_running.store(true, SeqCst);
        }
        drop(state);
        let in_doubt = self.keys_in_doubt(now);
        preloads.retain(|preload| {
            preload.written.extend(in_doubt.iter().filter(|_| preload.number == id.number));
            true
        });
        id
    }

    pub fn end_preload(&self, id: PreloadId) {
        self.core().preloads.retain(|preload| preload.number != id.number);
    }
}

impl<B: Key, K: Key> KeyOf<'_, B, K> {
    /// Returns whether the row was stored.
    pub fn warm(&self, id: PreloadId, value: &mut dyn ValueSlot, options: &Options) -> bool {
        if value.item().is_some() {
            self.admit();
        }
        let (core, assumed) = (&self.method.core, self.method.core.assume_calls());
        self.store(value, options, &assumed, id.start, |shard| {
            match core.preloads.may_store(id, self.hash) {
                true => shard.caps.for_given(self.hash, id.start.time).min(core.cap_for(&assumed)),
                false => 0,
            }
        })
    }
}
