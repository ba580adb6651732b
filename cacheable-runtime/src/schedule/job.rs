//! The two ends of a scheduled job: the loop that runs it, and the handle that watches and stops it.

use std::any::Any;
use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use event_listener::{Event, EventListener};
use futures_lite::FutureExt;
use futures_lite::future::yield_now;
use parking_lot::Mutex;

use super::Schedule;

/// A job that a [`Schedule`] is repeating. Dropping this stops it.
#[must_use = "the job stops when this is dropped; keep it for as long as the job should run"]
pub struct ScheduledJob {
    status: Arc<Mutex<JobStatus>>,
    stop: Event,
}

/// How a [`ScheduledJob`] has fared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobStatus {
    /// The runs that have ended.
    pub runs: u64,
    /// Those of them that returned an error or panicked.
    pub failures: u64,
    /// The error or panic message of the latest run, if it failed.
    pub error: Option<String>,
}

impl ScheduledJob {
    /// How the job has fared so far.
    pub fn status(&self) -> JobStatus {
        self.status.lock().clone()
    }
}

impl Drop for ScheduledJob {
    fn drop(&mut self) {
        self.stop.notify(1);
    }
}

impl fmt::Debug for ScheduledJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScheduledJob").field(&self.status()).finish()
    }
}

pub(super) struct Runner {
    schedule: Schedule,
    status: Arc<Mutex<JobStatus>>,
    stopped: EventListener,
}

pub(super) fn pair(schedule: Schedule) -> (ScheduledJob, Runner) {
    let handle = ScheduledJob { status: Arc::default(), stop: Event::new() };
    let runner = Runner { schedule, status: handle.status.clone(), stopped: handle.stop.listen() };
    (handle, runner)
}

impl Runner {
    pub async fn repeat<T, E: Display, Run>(self, mut job: impl FnMut() -> Run)
    where
        Run: Future<Output = Result<T, E>>,
    {
        let Self { schedule: Schedule { period, clock, mut on_failure }, status, stopped } = self;
        let runs = async move {
            loop {
                let next_run = clock.after(period);
                let run = async { job().await.err().map(|error| error.to_string()) };
                let error = AssertUnwindSafe(run).catch_unwind().await;
                let error = error.unwrap_or_else(|panic| Some(panic_message(&*panic)));
                if let Some(error) = &error {
                    // The panic hook has reported a panic here, and the job matters more.
                    drop(catch_unwind(AssertUnwindSafe(|| on_failure(error))));
                }
                status.lock().record(error);
                clock.sleep_until(next_run).await;
                // A job that outlasts its period must still leave a moment to stop it.
                yield_now().await;
            }
        };
        stopped.or(runs).await;
    }
}

impl JobStatus {
    fn record(&mut self, error: Option<String>) {
        self.runs += 1;
        self.failures += u64::from(error.is_some());
        self.error = error;
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> String {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    match formatted.or_else(|| panic.downcast_ref::<&str>().copied()) {
        Some(message) => format!("panicked: {message}"),
        None => "panicked".into(),
    }
}
