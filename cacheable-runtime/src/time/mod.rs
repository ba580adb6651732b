//! Reading the time and waiting for it, on the system's clock or a test's.

mod alarms;
mod system;
mod timer;

use std::fmt;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::time::Duration;

pub(crate) use alarms::Alarm;
use alarms::Alarms;

/// A length of time, or a moment on a [`Clock`].
pub(crate) type Nanos = u64;
pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1_000 * MILLISECOND;
pub(crate) const NEVER: Nanos = Nanos::MAX;

/// How far behind the coarse clock is allowed for. It moves with the kernel's tick, every 1 to 10 ms,
/// but a tick can itself be late.
const COARSE_LAG: Nanos = 250 * MILLISECOND;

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
    /// Cheap, and some milliseconds behind [`Clock::precise_now`].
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

    /// Whether `deadline` is still to come, given a recent [`Clock::now`]. Only one that is close
    /// takes a look at the precise clock.
    #[inline(always)]
    pub fn is_before(&self, now: Nanos, deadline: Nanos) -> bool {
        now + COARSE_LAG < deadline || self.is_precisely_before(now, deadline)
    }

    #[cold]
    #[inline(never)]
    fn is_precisely_before(&self, now: Nanos, deadline: Nanos) -> bool {
        now < deadline && self.precise_now() < deadline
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
        let (mut future, mut alarm) = (pin!(future), self.alarm());
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending if !alarm.arm(deadline, context.waker()) => Poll::Ready(None),
            Poll::Pending => Poll::Pending,
        })
        .await
    }

    pub async fn sleep_until(&self, deadline: Nanos) {
        self.before(deadline, pending::<()>()).await;
    }

    pub fn alarm(&self) -> Alarm {
        Alarm::new(self.clone())
    }

    fn alarms(&self) -> &Alarms {
        match &self.0 {
            None => &timer::current().alarms,
            Some(manual) => &manual.0.alarms,
        }
    }
}
