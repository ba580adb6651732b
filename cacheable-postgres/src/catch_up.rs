//! Waiting until the caches have heard of every commit so far.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{fmt, future};

use cacheable_runtime::feed::{self, Sink};
use futures_lite::FutureExt;
use futures_lite::future::Boxed;
use tokio::sync::watch;

use crate::problem::{Problem, Result};
use crate::settings::is_same_name;
use crate::status::Status;

/// What [`Feed::catch_up`](crate::Feed::catch_up) returns. Await it on any executor, or
/// [`wait`](Self::wait) for it.
#[must_use = "await it, or call `wait`"]
pub struct CatchUp(Boxed<Result<()>>);

impl CatchUp {
    pub(crate) fn new(
        sink: Sink,
        status: watch::Receiver<Status>,
        tables: Vec<&'static str>,
        timeout: Duration,
    ) -> Self {
        let refused = refusal(status.clone(), Instant::now());
        let passed = sink.catch_up(timeout);
        let outcome = async move {
            let (passed, status) = (passed.await, status.borrow());
            if let Err(problem) = passed {
                return Err(status.failure.as_ref().map_or(problem.into(), |it| it.0.clone()));
            }
            if let Some((_, problem)) = status.lacking.first() {
                return Err(problem.clone());
            }
            // Only the reader knows why, but every node knows that.
            let is_ours = |problem: &feed::Problem| match problem {
                feed::Problem::LacksTable(name) => tables.iter().any(|it| is_same_name(it, name)),
                _ => false,
            };
            sink.problems().into_iter().find(is_ours).map_or(Ok(()), |it| Err(it.into()))
        };
        Self(outcome.or(refused).boxed())
    }

    /// Blocks the thread until it is done.
    ///
    /// # Errors
    /// As for [`Feed::catch_up`](crate::Feed::catch_up).
    pub fn wait(self) -> std::result::Result<(), Problem> {
        futures_lite::future::block_on(self)
    }
}

/// Fails once an attempt has met something that waiting will not cure. One from before `since` does
/// not count, as the caller may just have fixed that.
async fn refusal(mut status: watch::Receiver<Status>, since: Instant) -> Result<()> {
    loop {
        if let Some((problem, began)) = &status.borrow_and_update().failure
            && *began >= since
            && !problem.is_transient()
        {
            return Err(problem.clone());
        }
        if status.changed().await.is_err() {
            return future::pending().await;
        }
    }
}

impl Future for CatchUp {
    type Output = std::result::Result<(), Problem>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(context)
    }
}

impl fmt::Debug for CatchUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CatchUp").finish_non_exhaustive()
    }
}
