//! The limit on loads per second.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::time::{Clock, Nanos, SECOND};
use crate::wait::{Probe, STALL, Semaphore};

/// Each load books one interval of time, and bookings may run a second's worth ahead of the clock.
pub(super) struct Rate {
    clock: Clock,
    interval: Nanos,
    burst: Nanos,
    booked_until: AtomicU64,
    /// Only the first of the waiting loads books ahead, so that cancelled ones leave no debt.
    first_in_line: Arc<Semaphore>,
}

impl Rate {
    pub fn new(per_second: u32, clock: &Clock) -> Self {
        let interval = (SECOND / Nanos::from(per_second)).max(1);
        Self {
            clock: clock.clone(),
            interval,
            burst: interval * Nanos::from(per_second),
            booked_until: AtomicU64::new(0),
            first_in_line: Semaphore::new(1, STALL, clock),
        }
    }

    pub fn try_book(&self) -> bool {
        self.try_book_within(self.burst)
    }

    /// Leaves half of a burst to the loads that cannot be done without.
    pub fn try_book_spare(&self) -> bool {
        self.try_book_within(self.burst / 2)
    }

    fn try_book_within(&self, ahead: Nanos) -> bool {
        let now = self.clock.now();
        let book = |until: Nanos| {
            Some(until.max(now) + self.interval).filter(|&until| until <= now + ahead)
        };
        self.booked_until.fetch_update(Relaxed, Relaxed, book).is_ok()
    }

    pub async fn wait(&self, load: &Probe) {
        if self.try_book() {
            return;
        }
        let _first = self.first_in_line.acquire(load, None).await;
        let now = self.clock.now();
        let book = |until: Nanos| until.max(now) + self.interval;
        let (Ok(before) | Err(before)) =
            self.booked_until.fetch_update(Relaxed, Relaxed, |until| Some(book(until)));
        self.clock.sleep_until(book(before).saturating_sub(self.burst)).await;
    }
}
