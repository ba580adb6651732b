//! A number of slots, given out first come first served among the futures that are being polled.
//!
//! A holder that stalls loses its slot to a waiter, which may be the very code that has to finish
//! before the holder is polled again.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Wake};

use super::{Probe, REVIEW_EVERY, Review, WaitList, WaiterId, Wakeups};
use crate::sync::Mutex;
use crate::time::{Clock, Nanos};

pub(crate) struct Semaphore {
    clock: Clock,
    slots: usize,
    /// How long a holder may go unpolled.
    grace: Nanos,
    state: Mutex<State>,
}

struct State {
    holders: BTreeMap<u64, Probe>,
    issued: u64,
    /// The holders that had stalled at the last review.
    stalled: Vec<u64>,
    waiters: WaitList<()>,
    /// How many of the waiters count against a limit.
    queued: usize,
    review: Review,
}

/// One of a semaphore's slots, until this is dropped.
pub(crate) struct Slot {
    semaphore: Arc<Semaphore>,
    holder: u64,
}

impl Semaphore {
    pub fn new(slots: usize, grace: Nanos, clock: &Clock) -> Arc<Self> {
        let state = State {
            holders: BTreeMap::new(),
            issued: 0,
            stalled: Vec::new(),
            waiters: WaitList::default(),
            queued: 0,
            review: Review::new(clock),
        };
        Arc::new(Self { clock: clock.clone(), slots, grace, state: Mutex::new(state) })
    }

    /// Waits for a slot, unless `max_queued` others that gave a limit are waiting already.
    pub async fn acquire(
        self: &Arc<Self>,
        holder: &Probe,
        max_queued: Option<usize>,
    ) -> Option<Slot> {
        let mut acquiring = Acquiring { semaphore: self, id: None, is_queued: false };
        let mut has_yielded = false;
        poll_fn(|context| {
            let mut old_waker = None;
            self.change(|state, now, wakeups| {
                let is_new = acquiring.id.is_none();
                let was_offered = state.waiters.remove(acquiring.id, &mut old_waker);
                let is_next = mem::take(&mut has_yielded);
                let ahead = if was_offered || is_next { 0 } else { state.waiters.len() };
                if ahead == 0 && self.free(state) == 0 && self.has_stalled_holder(state, now) {
                    match is_next {
                        true => drop(state.stalled.pop().and_then(|it| state.holders.remove(&it))),
                        // A holder in the same task may be about to be polled.
                        false => {
                            has_yielded = true;
                            wakeups.push(context.waker().clone());
                        }
                    }
                }
                if self.free(state) > ahead {
                    acquiring.id = None;
                    state.queued -= usize::from(mem::take(&mut acquiring.is_queued));
                    state.issued += 1;
                    state.holders.insert(state.issued, holder.clone());
                    return Poll::Ready(Some(Slot {
                        semaphore: Arc::clone(self),
                        holder: state.issued,
                    }));
                }
                if let Some(max_queued) = max_queued.filter(|_| is_new) {
                    if state.queued.saturating_sub(self.free(state)) >= max_queued {
                        return Poll::Ready(None);
                    }
                    (state.queued, acquiring.is_queued) = (state.queued + 1, true);
                }
                state.waiters.insert(&mut acquiring.id, (), context.waker().clone());
                Poll::Pending
            })
        })
        .await
    }

    fn free(&self, state: &State) -> usize {
        self.slots - state.holders.len()
    }

    /// If so, it is the last of `stalled`.
    fn has_stalled_holder(&self, state: &mut State, now: Nanos) -> bool {
        let is_stalled = |probe: &Probe| probe.is_stalled(self.grace, now);
        while state.stalled.pop_if(|it| !state.holders.get(it).is_some_and(is_stalled)).is_some() {}
        !state.stalled.is_empty()
    }

    /// Makes a change, and then the offers that follow from it.
    fn change<R>(self: &Arc<Self>, change: impl FnOnce(&mut State, Nanos, &mut Wakeups) -> R) -> R {
        let (mut wakeups, now) = (Wakeups::default(), self.clock.now());
        let state = &mut *self.state.lock();
        let result = change(state, now, &mut wakeups);
        let available = self.free(state) + usize::from(self.has_stalled_holder(state, now));
        let unoffered = available.saturating_sub(state.waiters.offers());
        state.waiters.offer_oldest(unoffered, now, &mut wakeups, |()| true);
        if state.waiters.is_empty() {
            state.review.cancel();
        } else {
            state.review.schedule(self.clock.after(REVIEW_EVERY), self, &mut wakeups);
        }
        result
    }
}

/// The periodic review.
impl Wake for Semaphore {
    fn wake(self: Arc<Self>) {
        self.change(|state, now, wakeups| {
            state.review.cancel();
            state.waiters.pass_over_stalled(now, wakeups);
            state.stalled.clear();
            for (&holder, probe) in &mut state.holders {
                probe.send(now, wakeups);
                state.stalled.extend(probe.is_stalled(self.grace, now).then_some(holder));
            }
        });
    }
}

/// A place in the queue, until this is dropped.
struct Acquiring<'a> {
    semaphore: &'a Arc<Semaphore>,
    id: Option<WaiterId>,
    is_queued: bool,
}

impl Drop for Acquiring<'_> {
    fn drop(&mut self) {
        if self.id.is_some() {
            let mut old_waker = None;
            self.semaphore.change(|state, _, _| {
                state.waiters.remove(self.id, &mut old_waker);
                state.queued -= usize::from(self.is_queued);
            });
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        drop(self.semaphore.change(|state, _, _| state.holders.remove(&self.holder)));
    }
}
