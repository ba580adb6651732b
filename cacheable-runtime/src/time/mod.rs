//! Reading the time and waiting for it, on the system's clock or a test's.

mod alarms;
mod system;

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::time::Duration;

use alarms::{Alarm, Alarms};

/// A length of time, or a moment on a [`Clock`].
pub(crate) type Nanos = u64;
pub(crate) const SECOND: Nanos = 1_000_000_000;
pub(crate) const NEVER: Nanos = Nanos::MAX;

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

/// A clock for tests, which moves only when told to. Clones share their time.
///
/// It drives expiry, `refresh`, `lock_timeout`, `timeout` and the age of guards.
#[derive(Clone, Default)]
pub struct ManualClock(Arc<Manual>);

#[derive(Default)]
struct Manual {
    now: AtomicU64,
    alarms: Alarms,
}

impl ManualClock {
    /// A clock that stands still.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the time forward, and wakes the calls whose waits end by then.
    pub fn advance(&self, by: Duration) {
        // Stopping short of `NEVER` keeps `ttl = "never"` true, and leaves room to add pauses.
        let later = |now: Nanos| Some(now.saturating_add(nanos(by)).min(NEVER / 2));
        let _ = self.0.now.fetch_update(SeqCst, SeqCst, later);
        self.0.alarms.ring(self.0.now.load(SeqCst));
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let elapsed = Duration::from_nanos(self.0.now.load(SeqCst));
        f.debug_tuple("ManualClock").field(&elapsed).finish()
    }
}

/// The system's monotonic clock, unless it was made from a [`ManualClock`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock(Option<ManualClock>);

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self(Some(clock))
    }
}

impl Clock {
    /// Cheap, and up to one kernel tick behind [`Clock::precise_now`].
    #[inline(always)]
    pub fn now(&self) -> Nanos {
        match &self.0 {
            None => system::coarse_now(),
            Some(manual) => manual.0.now.load(SeqCst),
        }
    }

    pub fn precise_now(&self) -> Nanos {
        match &self.0 {
            None => system::precise_now(),
            Some(_) => self.now(),
        }
    }

    /// The moment that is `wait` from now.
    pub fn after(&self, wait: Nanos) -> Nanos {
        match wait {
            NEVER => NEVER,
            _ => self.precise_now().saturating_add(wait),
        }
    }

    /// Runs `future` on any executor, and gives up at `deadline`.
    pub async fn before<T>(&self, deadline: Nanos, future: impl Future<Output = T>) -> Option<T> {
        let mut future = pin!(future);
        let mut alarm = self.alarm(deadline);
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => alarm.poll(context).map(|()| None),
        })
        .await
    }

    pub fn alarm(&self, deadline: Nanos) -> Alarm<'_> {
        Alarm::new(self, deadline)
    }

    fn alarms(&self) -> &Alarms {
        match &self.0 {
            None => &system::ALARMS,
            Some(manual) => &manual.0.alarms,
        }
    }
}
