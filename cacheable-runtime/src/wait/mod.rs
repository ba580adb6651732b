//! Waiting without trusting that a future will be polled again.
//!
//! A future can be left unpolled for any length of time: in a stream whose consumer is busy, or on
//! a thread that is blocked. So nothing is ever reserved for one. A waiter is only *offered* its
//! turn, and whoever holds what others wait for is *probed*. Both are done by waking the future,
//! and one that has not been polled `STALL` later is passed over.

mod list;
mod progress;
mod review;
mod semaphore;

use std::task::Waker;

pub(crate) use list::{WaitList, WaiterId};
pub(crate) use progress::{Probe, Progress};
pub(crate) use review::Review;
pub(crate) use semaphore::{Semaphore, Slot};
use smallvec::SmallVec;

use crate::time::{MILLISECOND, Nanos};

/// How long a woken future may go unpolled before others stop counting on it.
pub(crate) const STALL: Nanos = 50 * MILLISECOND;
/// How often a queue with waiters looks for such futures.
pub(crate) const REVIEW_EVERY: Nanos = STALL / 2;

/// Wakes its wakers when dropped. Declare it before a lock's guard, so that they run unlocked.
#[derive(Default)]
pub(crate) struct Wakeups(SmallVec<[Waker; 2]>);

impl Wakeups {
    pub fn push(&mut self, waker: Waker) {
        self.0.push(waker);
    }
}

impl Drop for Wakeups {
    fn drop(&mut self) {
        self.0.drain(..).for_each(Waker::wake);
    }
}
