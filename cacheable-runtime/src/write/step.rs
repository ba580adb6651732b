//! Several writes as one step.
//!
//! If they came one after another, a method that was invalidated first could refill from one that
//! has yet to be. So every key is first dropped and held, and no key is let go until all are.

use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::Receipt;
use crate::method::{Method, Stored};
use crate::tier::{Announcement, Written};
use crate::time::Nanos;
use crate::types::Key;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Certainty {
    /// The database write is over, one way or the other.
    Finished,
    /// Its task panicked or was cancelled, and it may yet commit.
    InDoubt,
}

pub(crate) enum Target<B: Key, K: Key> {
    Key(u64, Arc<Stored<B, K>>),
    All,
    /// A row that may have been inserted with a key that nobody knows, under these bound parts if
    /// those are known.
    Unknown(Option<B::Stored>),
}

/// One write to one method, whatever its types.
pub(crate) trait Write: Send + Sync {
    fn announce(&self, certainty: Certainty, announcement: &mut Announcement);
    fn begin(&self, certainty: Certainty);
    fn end(&self);
}

pub(crate) fn as_one_step(writes: &[Box<dyn Write>], certainty: Certainty) -> Receipt {
    as_one_step_with(Announcement::default(), writes, certainty)
}

pub(crate) fn as_one_step_with(
    mut announcement: Announcement,
    writes: &[Box<dyn Write>],
    certainty: Certainty,
) -> Receipt {
    writes.iter().for_each(|write| write.announce(certainty, &mut announcement));
    in_this_process(writes, certainty);
    announcement.send()
}

pub(crate) fn in_this_process(writes: &[Box<dyn Write>], certainty: Certainty) {
    let begun = Vec::with_capacity(writes.len());
    Step { rest: writes.iter(), begun, certainty }.begin_rest();
}

/// Dropping it completes it, so a value whose `Drop` panics part of the way through spares no target.
struct Step<'a> {
    rest: slice::Iter<'a, Box<dyn Write>>,
    begun: Vec<Begun<'a>>,
    certainty: Certainty,
}

impl Step<'_> {
    fn begin_rest(&mut self) {
        for write in &mut self.rest {
            self.begun.push(Begun(&**write));
            write.begin(self.certainty);
        }
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        self.begin_rest();
        if self.begun.len() > 1 {
            MIDSTEPS_PASSED.fetch_add(1, SeqCst);
        }
    }
}

struct Begun<'a>(&'a dyn Write);

impl Drop for Begun<'_> {
    fn drop(&mut self) {
        self.0.end();
    }
}

static MIDSTEPS_PASSED: AtomicU64 = AtomicU64::new(0);

/// A moment at which a step may have dropped only some of its keys.
///
/// A load that starts then can read one of the others, and pass the old value to a load that joins
/// it. So all such loads close to newcomers at once, before the step lets go of its first key.
/// Another step may close them sooner, which costs a load.
#[derive(Clone, Copy)]
pub(crate) struct Midstep(u64);

impl Midstep {
    pub fn now() -> Self {
        Self(MIDSTEPS_PASSED.load(SeqCst))
    }

    pub fn has_passed(self) -> bool {
        MIDSTEPS_PASSED.load(SeqCst) != self.0
    }
}

struct MethodWrite<B: Key, K: Key> {
    method: Arc<Method<B, K>>,
    target: Target<B, K>,
    /// How long a write in doubt holds its target.
    doubt_lasts: Nanos,
}

impl<B: Key, K: Key> Method<B, K> {
    pub fn write(self: Arc<Self>, target: Target<B, K>, doubt_lasts: Nanos) -> Box<dyn Write> {
        Box::new(MethodWrite { method: self, target, doubt_lasts })
    }
}

impl<B: Key, K: Key> Write for MethodWrite<B, K> {
    fn announce(&self, certainty: Certainty, announcement: &mut Announcement) {
        let Some(tier) = &self.method.tier else { return };
        let hold = if certainty == Certainty::InDoubt { self.doubt_lasts } else { 0 };
        let written = match &self.target {
            Target::Key(_, key) => Written::Key(<(B, K)>::view(key)),
            Target::All => Written::All,
            Target::Unknown(_) => Written::Unknown,
        };
        tier.announce(written, hold, announcement);
    }

    fn begin(&self, certainty: Certainty) {
        let now = self.method.core.context.clock.now();
        let doubt_until =
            (certainty == Certainty::InDoubt).then(|| now.saturating_add(self.doubt_lasts));
        let _keys_let_go = self.method.locked(|state| {
            match &self.target {
                Target::Key(hash, key) => {
                    state.holds.begin_step(Some(*hash));
                    state.invalidate(&self.method.hasher, *hash, <(B, K)>::view(key));
                }
                Target::All => {
                    state.holds.begin_step(None);
                    state.clear();
                }
                Target::Unknown(bound) => state.open_guards(bound.as_ref().map(B::view)),
            }
            let until = doubt_until?;
            match &self.target {
                Target::Key(hash, key) => {
                    return Some(state.holds.doubt_key(*hash, key, until, now));
                }
                Target::All => state.holds.doubt_all(until),
                Target::Unknown(_) => state.holds.doubt_unknown_key(until),
            }
            None
        });
    }

    /// Flights that began during the step store nothing, and now they take no more followers.
    fn end(&self) {
        match &self.target {
            Target::Key(hash, _) => self.method.locked(|state| {
                state.holds.end_step(Some(*hash));
                state.flights.revoke(*hash);
                state.preloads.skip(*hash);
            }),
            Target::All => {
                let _dropped_afterwards = self.method.take_removed();
                self.method.locked(|state| {
                    state.holds.end_step(None);
                    state.flights.revoke_all();
                    state.preloads.void_all();
                });
            }
            Target::Unknown(_) => {}
        }
    }
}
