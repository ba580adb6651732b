//! A number of slots, given out first come first served among the futures that are being polled.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use super::{Place, Probe, REVIEW_EVERY, WaitList, Wakeups};
use crate::sync::Mutex;
use crate::time::{Alarm, Clock, NEVER, Nanos};

pub(crate) struct Semaphore {
    clock: Clock,
    state: Mutex<State>,
}

struct State {
    free: usize,
    waiters: WaitList<()>,
    /// How many of the waiters count against a limit.
    queued: usize,
    /// The holder of the one slot that can be taken back, and its number.
    borrower: Option<(u64, Probe)>,
    loans: u64,
    review: Alarm,
}

/// One of a semaphore's slots, until this is dropped.
pub(crate) struct Slot {
    semaphore: Arc<Semaphore>,
    loan: Option<u64>,
}

impl Semaphore {
    pub fn new(slots: usize, clock: &Clock) -> Arc<Self> {
        let state = State {
            free: slots,
            waiters: WaitList::default(),
            queued: 0,
            borrower: None,
            loans: 0,
            review: clock.alarm(),
        };
        Arc::new(Self { clock: clock.clone(), state: Mutex::new(state) })
    }

    /// Waits for a slot, unless `max_queued` others that gave a limit are waiting already.
    pub async fn acquire(self: &Arc<Self>, max_queued: Option<usize>) -> Option<Slot> {
        self.wait(max_queued, None).await
    }

    /// Waits for the slot of a semaphore that has one. A borrower that stalls loses it to the next,
    /// which may be the very code that has to finish before the borrower is polled again.
    pub async fn borrow(self: &Arc<Self>, borrower: Probe) -> Slot {
        self.wait(None, Some(borrower)).await.expect("only a limit turns a waiter away")
    }

    async fn wait(
        self: &Arc<Self>,
        max_queued: Option<usize>,
        probe: Option<Probe>,
    ) -> Option<Slot> {
        let mut waiter = Waiter { semaphore: self, place: None, is_queued: false };
        let mut has_yielded = false;
        poll_fn(|context| {
            let mut old_waker = None;
            self.change(|state, now, wakeups| {
                let is_new = waiter.place.is_none();
                let was_offered = state.waiters.remove(waiter.place, &mut old_waker);
                if state.borrower_is_stalled(now) {
                    // A borrower in the same task may be about to be polled.
                    if std::mem::replace(&mut has_yielded, true) {
                        (state.borrower, state.free) = (None, 1);
                    } else {
                        wakeups.push(context.waker().clone());
                    }
                } else {
                    has_yielded = false;
                }
                let ahead = if was_offered || has_yielded { 0 } else { state.waiters.len() };
                if state.free > ahead {
                    waiter.place = None;
                    state.queued -= usize::from(std::mem::take(&mut waiter.is_queued));
                    let loan = state.take_slot(probe.clone());
                    return Poll::Ready(Some(Slot { semaphore: Arc::clone(self), loan }));
                }
                if let Some(max_queued) = max_queued.filter(|_| is_new) {
                    if state.queued.saturating_sub(state.free) >= max_queued {
                        return Poll::Ready(None);
                    }
                    (state.queued, waiter.is_queued) = (state.queued + 1, true);
                }
                state.waiters.insert(&mut waiter.place, (), context.waker().clone());
                Poll::Pending
            })
        })
        .await
    }

    /// Makes a change, and then the offers that follow from it.
    fn change<R>(self: &Arc<Self>, change: impl FnOnce(&mut State, Nanos, &mut Wakeups) -> R) -> R {
        let (mut wakeups, now) = (Wakeups::default(), self.clock.now());
        let state = &mut *self.state.lock();
        let result = change(state, now, &mut wakeups);
        let available = state.free + usize::from(state.borrower_is_stalled(now));
        let unoffered = available.saturating_sub(state.waiters.offers());
        state.waiters.offer_oldest(unoffered, now, &mut wakeups, |()| true);
        let may_stall = state.waiters.offers() > 0 || state.borrower.is_some();
        if state.waiters.is_empty() {
            state.review.cancel();
        } else if may_stall && state.review.deadline() == NEVER {
            let review = Waker::from(Arc::clone(self));
            if state.review.has_passed(self.clock.after(REVIEW_EVERY), &review) {
                wakeups.push(review);
            }
        }
        result
    }
}

impl State {
    fn borrower_is_stalled(&self, now: Nanos) -> bool {
        self.borrower.as_ref().is_some_and(|(_, probe)| probe.is_stalled(now))
    }

    fn take_slot(&mut self, borrower: Option<Probe>) -> Option<u64> {
        self.free -= 1;
        self.loans += 1;
        self.borrower = borrower.map(|probe| (self.loans, probe));
        self.borrower.as_ref().map(|_| self.loans)
    }
}

/// The periodic review, which the clock runs so that it depends on no waiter.
impl Wake for Semaphore {
    fn wake(self: Arc<Self>) {
        self.change(|state, now, wakeups| {
            state.review.cancel();
            state.waiters.pass_over_stalled(now, wakeups);
            if let Some((_, probe)) = &mut state.borrower {
                probe.send(now, wakeups);
            }
        });
    }
}

struct Waiter<'a> {
    semaphore: &'a Arc<Semaphore>,
    place: Place,
    is_queued: bool,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if self.place.is_some() {
            let mut old_waker = None;
            self.semaphore.change(|state, _, _| {
                state.waiters.remove(self.place, &mut old_waker);
                state.queued -= usize::from(self.is_queued);
            });
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.semaphore.change(|state, _, _| {
            if self.loan == state.borrower.as_ref().map(|&(loan, _)| loan) {
                (state.borrower, state.free) = (None, state.free + 1);
            }
        });
    }
}
