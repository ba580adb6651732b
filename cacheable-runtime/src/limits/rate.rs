//! The limit on loads per second.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::time::{Nanos, SECOND};

/// Each load books one interval of time, and bookings may run a second's worth ahead of the clock.
pub(super) struct Rate {
    interval: Nanos,
    burst: Nanos,
    booked_until: AtomicU64,
}

impl Rate {
    pub fn new(per_second: u32) -> Self {
        let interval = (SECOND / Nanos::from(per_second)).max(1);
        Self {
            interval,
            burst: interval * Nanos::from(per_second),
            booked_until: AtomicU64::new(0),
        }
    }

    pub fn admit(&self, now: Nanos) -> bool {
        let book = |until: Nanos| {
            Some(until.max(now) + self.interval).filter(|&until| until <= now + self.burst)
        };
        self.booked_until.fetch_update(Relaxed, Relaxed, book).is_ok()
    }
}
