//! Tells a wrong entry from one whose write was on its way.
//!
//! A commit is visible before the cache hears of it, so a difference makes only a *suspect*. A write
//! that reaches what its entry depended on clears it. The entry is gone by then, so the writes are
//! kept in a journal, which leaves out the audits' own drops.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Hit;
use crate::dependency::{Basis, Doubt, Journal, Seq, Stamp, Start, Tracker, Watcher};
use crate::engine::{AnyKey, AnyMethod};
use crate::pattern::{Pattern, Patterns};
use crate::time::{NEVER, Nanos, SECOND};

/// Beyond this, a difference still drops its entry, but is not followed up.
const MAX_SUSPECTS: usize = 1_024;
/// A write that is forgotten clears every suspect of its table or method.
const WRITES_KEPT: usize = 65_536;
const KEPT_FOR: Nanos = 60 * SECOND;

/// One `Cache`'s audit.
pub(crate) struct Auditor {
    share: f64,
    /// How long a suspect waits for its write.
    patience: Nanos,
    tracker: Arc<Tracker>,
    state: Mutex<State>,
}

struct State {
    writes: Journal<Heard>,
    /// In the order in which they are due.
    suspects: VecDeque<Suspect>,
    /// The methods of the suspects that no write has cleared, until that is reported.
    mismatches: Vec<Weak<dyn AnyMethod>>,
    /// Each with the time at which its patterns became known.
    intents: HashMap<u64, (Nanos, Patterns)>,
    issued: u64,
}

#[derive(Clone, Copy, Default)]
struct Heard {
    /// The first write that had not finished when this one was heard.
    seq: Seq,
    /// An entry that was loaded before the write had settled may be served until then.
    explains_until: Nanos,
}

impl Stamp for Heard {
    fn join(self, other: Self) -> Self {
        Self {
            seq: self.seq.max(other.seq),
            explains_until: self.explains_until.max(other.explains_until),
        }
    }
}

struct Suspect {
    method: Weak<dyn AnyMethod>,
    call: Pattern,
    basis: Basis,
    found_at: Nanos,
    due_at: Nanos,
}

/// A write that is prepared but not made, as in an open transaction. The suspects that it would
/// reach wait until this is dropped.
pub(crate) struct Intent {
    auditor: Arc<Auditor>,
    number: u64,
}

impl Intent {
    pub fn set(&self, patterns: Patterns) {
        let now = self.auditor.tracker.clock.now();
        self.auditor.state.lock().intents.insert(self.number, (now, patterns));
    }
}

impl Drop for Intent {
    fn drop(&mut self) {
        self.auditor.state.lock().intents.remove(&self.number);
    }
}

/// Weak, since the auditor owns the tracker that owns this.
struct Listener(Weak<Auditor>);

impl Watcher for Listener {
    fn note(&self, write: &Pattern, _: Nanos, doubt: Doubt) {
        let Some(auditor) = self.0.upgrade().filter(|_| !write.is_correction()) else { return };
        let (tracker, mut state) = (&auditor.tracker, auditor.state.lock());
        let now = tracker.clock.now();
        // This write is too late for those that are due.
        auditor.judge(&mut state, now);
        let explains_until = now.max(doubt.until).saturating_add(tracker.settle.saturating_mul(2));
        state.writes.push(write.clone(), Heard { seq: tracker.since() + 1, explains_until });
    }
}

impl Auditor {
    pub fn new(share: f64, patience: Nanos, tracker: &Arc<Tracker>) -> Arc<Self> {
        let state = Mutex::new(State {
            writes: Journal::new(WRITES_KEPT),
            suspects: VecDeque::new(),
            mismatches: Vec::new(),
            intents: HashMap::new(),
            issued: 0,
        });
        let auditor = Arc::new(Self { share, patience, tracker: Arc::clone(tracker), state });
        tracker.watch(Arc::new(Listener(Arc::downgrade(&auditor))));
        auditor
    }

    pub(super) fn samples(&self) -> bool {
        fastrand::f64() < self.share
    }

    pub fn intend(self: &Arc<Self>, patterns: Patterns) -> Intent {
        let mut state = self.state.lock();
        state.issued += 1;
        let number = state.issued;
        state.intents.insert(number, (self.tracker.clock.now(), patterns));
        Intent { auditor: Arc::clone(self), number }
    }

    pub(super) fn suspect(&self, key: &dyn AnyKey, hit: &Hit) {
        let (method, call) = (key.method(), key.call());
        let State { suspects, mismatches, .. } = &mut *self.state.lock();
        // Audits that overlap find the same entry.
        let is_new = suspects.iter().all(|known| known.call != call);
        if is_new && suspects.len() + mismatches.len() < MAX_SUSPECTS {
            let (basis, found_at) = (hit.basis.clone(), hit.found_at);
            let due_at = self.tracker.clock.now().saturating_add(self.patience);
            suspects.push_back(Suspect { method, call, basis, found_at, due_at });
        }
    }

    /// Reports the suspects that have waited in vain. It runs the alerts' callback, so no lock may
    /// be held.
    pub fn review(&self) {
        let (mut state, now) = (self.state.lock(), self.tracker.clock.now());
        self.judge(&mut state, now);
        let kept_for = self.patience.saturating_add(KEPT_FOR);
        state.writes.trim(|write| write.explains_until.saturating_add(kept_for) < now);
        let mismatches = std::mem::take(&mut state.mismatches);
        drop(state);
        for method in mismatches.iter().filter_map(Weak::upgrade) {
            if !method.core().context.is_cut_off() {
                method.core().meter.note_mismatch();
            }
        }
    }

    fn judge(&self, state: &mut State, now: Nanos) {
        for _ in 0..state.suspects.len() {
            let Some(suspect) = state.suspects.pop_front_if(|it| it.due_at <= now) else { break };
            if self.is_explained(&suspect, &mut state.writes) {
                continue;
            }
            let reads = || suspect.basis.parts.iter().flat_map(|part| &part.patterns);
            let reaches = |write: &Pattern| reads().any(|read| write.reaches(read));
            let in_time = state.intents.values().filter(|(since, _)| *since < suspect.due_at);
            if in_time.flat_map(|(_, writes)| writes).any(reaches) {
                let due_at = now.saturating_add(self.patience);
                state.suspects.push_back(Suspect { due_at, ..suspect });
            } else {
                state.mismatches.push(suspect.method);
            }
        }
    }

    fn is_explained(&self, suspect: &Suspect, writes: &mut Journal<Heard>) -> bool {
        suspect.basis.parts.iter().any(|part| {
            if Arc::ptr_eq(&part.tracker, &self.tracker) {
                let mut heard = part.patterns.iter().map(|read| writes.reaching(read));
                return heard.any(|it| it.seq > part.since || it.explains_until > suspect.found_at);
            }
            // Another `Cache` has its own record of writes, and its own clock.
            let age = self.tracker.clock.now().saturating_sub(suspect.found_at);
            let time =
                part.tracker.clock.now().saturating_sub(age.saturating_add(part.tracker.settle));
            let start = Start { since: part.since, time };
            let (verdict, _) = part.tracker.subscribe(None, &part.patterns, start, true);
            verdict.is_overtaken || verdict.cap != NEVER
        })
    }
}
