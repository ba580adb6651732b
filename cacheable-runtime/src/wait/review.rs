//! The alarm that has a queue look at its waiters, so that it depends on none of them.

use std::sync::Arc;
use std::task::{Wake, Waker};

use super::Wakeups;
use crate::time::{Alarm, Clock, Nanos};

pub(crate) struct Review(Alarm);

impl Review {
    pub fn new(clock: &Clock) -> Self {
        Self(clock.alarm())
    }

    /// Has `queue` woken at `deadline`, unless it is to be woken sooner already.
    pub fn schedule(
        &mut self,
        deadline: Nanos,
        queue: &Arc<impl Wake + Send + Sync + 'static>,
        wakeups: &mut Wakeups,
    ) {
        if deadline < self.0.deadline() {
            let waker = Waker::from(Arc::clone(queue));
            if !self.0.arm(deadline, &waker) {
                wakeups.push(waker);
            }
        }
    }

    /// For when nobody waits, and for a review that has come, so that the next can be scheduled.
    pub fn cancel(&mut self) {
        self.0.cancel();
    }
}
