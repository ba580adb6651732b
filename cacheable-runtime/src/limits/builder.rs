use std::sync::Arc;
use std::time::Duration;

use super::{Breaker, DenyList, Inner, Limits, Rate};
use crate::time::{Clock, MILLISECOND, ManualClock, Nanos, nanos};
use crate::wait::Semaphore;

/// A load that nobody has polled for this long gives up its place to one that is queued. It is long,
/// so that a busy executor does not lift the cap.
const STALLED_LOAD: Nanos = 250 * MILLISECOND;

/// Sets up [`Limits`]. Get one from [`Limits::builder`].
#[derive(Debug)]
#[must_use = "call `build` to get the limits"]
pub struct LimitsBuilder {
    clock: Clock,
    max_concurrent: Option<usize>,
    max_queued: usize,
    max_wait: Duration,
    per_second: Option<u32>,
    breaker: Option<(u32, Duration)>,
}

impl Default for LimitsBuilder {
    fn default() -> Self {
        Self {
            clock: Clock::default(),
            max_concurrent: None,
            max_queued: 1_000,
            max_wait: Duration::from_secs(10),
            per_second: None,
            breaker: None,
        }
    }
}

impl LimitsBuilder {
    /// Runs at most this many loads at once. Others queue, first come first served.
    ///
    /// # Panics
    /// If `loads` is 0.
    #[track_caller]
    pub fn max_concurrent(mut self, loads: usize) -> Self {
        assert!(
            loads > 0,
            "`max_concurrent(0)` would refuse every load; use 1 or more, or leave it out for no cap"
        );
        self.max_concurrent = Some(loads);
        self
    }

    /// Lets this many loads queue for `max_concurrent`, and refuses the rest. The default is 1,000.
    pub fn max_queued(mut self, loads: usize) -> Self {
        self.max_queued = loads;
        self
    }

    /// Refuses a load that has queued for this long. The default is 10 seconds.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.max_wait = wait;
        self
    }

    /// Refuses loads beyond this rate. Up to a second's worth may come at once.
    ///
    /// # Panics
    /// If `loads` is 0.
    #[track_caller]
    pub fn per_second(mut self, loads: u32) -> Self {
        assert!(
            loads > 0,
            "`per_second(0)` would refuse every load; use 1 or more, or leave it out for no limit"
        );
        self.per_second = Some(loads);
        self
    }

    /// After this many loads in a row return an error, time out or panic, refuses all loads for
    /// `cooldown`. Then one probe goes through, and its success lets the others in again.
    ///
    /// # Panics
    /// If `failures` is 0.
    #[track_caller]
    pub fn breaker(mut self, failures: u32, cooldown: Duration) -> Self {
        assert!(
            failures > 0,
            "a breaker cannot open after 0 failures; use 1 or more, or leave it out"
        );
        self.breaker = Some((failures, cooldown));
        self
    }

    /// Takes the time from `clock` instead of the system.
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.clock = clock.into();
        self
    }

    /// The limits.
    pub fn build(self) -> Limits {
        let clock = &self.clock;
        let breaker = |(failures, cooldown)| Breaker::new(failures, nanos(cooldown), clock);
        Limits(Arc::new(Inner {
            slots: self.max_concurrent.map(|slots| Semaphore::new(slots, STALLED_LOAD, clock)),
            max_queued: self.max_queued,
            max_wait: nanos(self.max_wait),
            rate: self.per_second.map(|loads| Rate::new(loads, clock)),
            breaker: self.breaker.map(breaker),
            denied: DenyList::default(),
            clock: self.clock,
        }))
    }
}
