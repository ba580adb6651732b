//! Repeats a job, such as the rebuild of a guard or a preload.

mod job;

use std::fmt::{self, Display};
use std::time::Duration;
use std::{future, thread};

pub use job::{JobStatus, ScheduledJob};

use crate::sync::block_on;
use crate::time::{Clock, ManualClock, Nanos, nanos};

/// Runs a job at once and then every so often, until its [`ScheduledJob`] is dropped.
///
/// The period counts from the start of a run. Runs never overlap, and missed ones are not made up.
/// A run that returns an error or panics is reported, and the next one comes as usual.
///
/// ```
/// # use std::time::Duration;
/// # use cacheable_runtime::Schedule;
/// # fn rebuild_guard() -> std::io::Result<()> { Ok(()) }
/// let rebuilding = Schedule::every(Duration::from_secs(600))
///     .on_failure(|why| eprintln!("the guard was not rebuilt: {why}"))
///     .spawn(rebuild_guard);
/// ```
#[must_use = "call `spawn` to start the job"]
pub struct Schedule {
    period: Nanos,
    clock: Clock,
    on_failure: Box<dyn FnMut(&str) + Send>,
}

impl Schedule {
    /// A schedule with this time from the start of one run to the start of the next.
    ///
    /// # Panics
    /// If `period` is zero.
    #[track_caller]
    pub fn every(period: Duration) -> Self {
        assert!(!period.is_zero(), "a period of zero would run the job without pause; give more");
        Self { period: nanos(period), clock: Clock::default(), on_failure: Box::new(|_| ()) }
    }

    /// Calls `report` with the error or panic message of each run that fails.
    pub fn on_failure(mut self, report: impl FnMut(&str) + Send + 'static) -> Self {
        self.on_failure = Box::new(report);
        self
    }

    /// Takes the time from `clock` instead of the system.
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.clock = clock.into();
        self
    }

    /// Starts `job` on a thread of its own. A run that is under way when it is stopped goes on to its end.
    ///
    /// # Panics
    /// If the system cannot start a thread.
    pub fn spawn<T, E: Display>(
        self,
        mut job: impl FnMut() -> Result<T, E> + Send + 'static,
    ) -> ScheduledJob {
        let (handle, runner) = job::pair(self);
        thread::Builder::new()
            .name("cacheable-job".into())
            .spawn(move || block_on(runner.repeat(|| future::ready(job()))))
            .expect("the system could not start a thread for a scheduled job");
        handle
    }

    /// Starts `job` as a Tokio task. A run that is under way when it is stopped is cancelled.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    #[cfg(feature = "tokio")]
    #[track_caller]
    pub fn spawn_async<T: 'static, E: Display + 'static, Run>(
        self,
        job: impl FnMut() -> Run + Send + 'static,
    ) -> ScheduledJob
    where
        Run: Future<Output = Result<T, E>> + Send + 'static,
    {
        let (handle, runner) = job::pair(self);
        tokio::spawn(runner.repeat(job));
        handle
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = Duration::from_nanos(self.period);
        f.debug_struct("Schedule").field("period", &period).finish_non_exhaustive()
    }
}
