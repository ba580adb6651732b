//! Wakes tasks at their deadlines.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use super::{Clock, NEVER, Nanos, timer};

/// The alarms of one clock. The lock is the standard one: `parking_lot`'s shares a table with every
/// other, which a `fork` can leave locked.
#[derive(Default)]
pub(super) struct Alarms(Mutex<Queue>);

#[derive(Default)]
pub(super) struct Queue {
    /// By deadline, then by serial number.
    wakers: BTreeMap<(Nanos, u64), Waker>,
    issued: u64,
    /// When the timer thread next looks at the alarms, if it is running.
    pub next_look: Option<Nanos>,
}

impl Alarms {
    pub fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn ring(&self, now: Nanos) {
        let due = {
            let wakers = &mut self.lock().wakers;
            let later = wakers.split_off(&(now, u64::MAX));
            mem::replace(wakers, later)
        };
        due.into_values().for_each(Waker::wake);
    }
}

impl Queue {
    pub fn earliest(&self) -> Option<Nanos> {
        self.wakers.keys().next().map(|key| key.0)
    }
}

/// A waker to wake at some moment, unless this is dropped first. It costs nothing until it is set.
pub(crate) struct Alarm {
    clock: Clock,
    key: Option<(Nanos, u64)>,
}

impl Alarm {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, key: None }
    }

    /// Replaces the deadline and the waker. Returns false, and sets nothing, if it has passed.
    #[must_use]
    pub fn arm(&mut self, deadline: Nanos, waker: &Waker) -> bool {
        if deadline == NEVER {
            self.cancel();
            return true;
        }
        let waker = waker.clone();
        let mut queue = self.clock.alarms().lock();
        let _old_waker = self.key.take().and_then(|key| queue.wakers.remove(&key));
        // Read under the lock, so that a clock that moves after this finds the waker.
        let has_passed = self.clock.precise_now() >= deadline;
        if !has_passed {
            queue.issued += 1;
            let key = *self.key.insert((deadline, queue.issued));
            queue.wakers.insert(key, waker);
            if self.clock.0.is_none() {
                timer::current().ring_by(&mut queue, deadline);
            }
        }
        drop(queue);
        !has_passed
    }

    /// The deadline that it was last set to.
    pub fn deadline(&self) -> Nanos {
        self.key.map_or(NEVER, |(deadline, _)| deadline)
    }

    #[inline]
    pub fn cancel(&mut self) {
        if let Some(key) = self.key.take() {
            let _dropped_after_the_lock = self.clock.alarms().lock().wakers.remove(&key);
        }
    }
}

impl Drop for Alarm {
    #[inline]
    fn drop(&mut self) {
        self.cancel();
    }
}
