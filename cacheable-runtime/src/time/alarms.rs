//! Wakes tasks at their deadlines.

use std::collections::BTreeMap;
use std::mem;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::{Clock, NEVER, Nanos, system};

#[derive(Default)]
pub(super) struct Alarms(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    /// By deadline, then by serial number.
    wakers: BTreeMap<(Nanos, u64), Waker>,
    issued: u64,
}

impl Alarms {
    pub fn ring(&self, now: Nanos) {
        let due = {
            let wakers = &mut self.0.lock().wakers;
            let later = wakers.split_off(&(now, u64::MAX));
            mem::replace(wakers, later)
        };
        due.into_values().for_each(Waker::wake);
    }

    pub fn earliest(&self) -> Option<Nanos> {
        self.0.lock().wakers.keys().next().map(|key| key.0)
    }
}

/// One deadline. It costs nothing until it is polled.
pub(crate) struct Alarm<'a> {
    clock: &'a Clock,
    deadline: Nanos,
    serial: Option<u64>,
}

impl<'a> Alarm<'a> {
    pub(super) fn new(clock: &'a Clock, deadline: Nanos) -> Self {
        Self { clock, deadline, serial: None }
    }

    pub fn poll(&mut self, context: &Context<'_>) -> Poll<()> {
        if self.deadline == NEVER {
            return Poll::Pending;
        }
        let waker = context.waker().clone();
        let mut queue = self.clock.alarms().0.lock();
        // Read under the lock, so that a clock that moves after this finds the waker.
        if self.clock.precise_now() >= self.deadline {
            return Poll::Ready(());
        }
        let serial = *self.serial.get_or_insert_with(|| {
            queue.issued += 1;
            queue.issued
        });
        let replaced = queue.wakers.insert((self.deadline, serial), waker);
        drop(queue);
        if replaced.is_none() && self.clock.0.is_none() {
            system::ring_by(self.deadline);
        }
        Poll::Pending
    }
}

impl Drop for Alarm<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(serial) = self.serial {
            let key = (self.deadline, serial);
            let _dropped_after_the_lock = self.clock.alarms().0.lock().wakers.remove(&key);
        }
    }
}
