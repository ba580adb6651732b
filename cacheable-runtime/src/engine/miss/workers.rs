//! Runs background loads on a bounded number of threads or tasks.
//!
//! A worker is started for a job and ends when the queue is empty, so an idle `Cache` has none.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::{mem, thread};

use futures_lite::FutureExt;
use parking_lot::Mutex;

use crate::sync::block_on;

const MAX_THREADS: usize = 8;
#[cfg(feature = "tokio")]
const MAX_TASKS: usize = 64;
const MAX_QUEUED: usize = 4096;

type Job = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Where a body may run.
#[derive(Clone, Copy)]
pub(crate) enum Executor {
    /// On a thread that may block.
    Thread,
    /// As a task of the caller's runtime.
    #[cfg(feature = "tokio")]
    Tokio,
}

/// `refresh` and `defer` are kept apart, so that a flood of deferred keys starves no hot one.
#[derive(Default)]
pub(crate) struct Workers {
    pub(super) refreshing: Pools,
    pub(super) deferring: Pools,
}

#[derive(Default)]
pub(super) struct Pools {
    threads: Arc<Pool>,
    #[cfg(feature = "tokio")]
    tasks: Arc<Pool>,
}

impl Pools {
    /// Returns false, and drops the job, if the queue is full.
    pub fn submit(&self, executor: Executor, job: Job) -> bool {
        match executor {
            #[cfg(feature = "tokio")]
            Executor::Tokio if let Ok(runtime) = tokio::runtime::Handle::try_current() => {
                Pool::submit(&self.tasks, MAX_TASKS, job, |worker| drop(runtime.spawn(worker)))
            }
            // An async body that was called outside Tokio does not need it.
            _ => Pool::submit(&self.threads, MAX_THREADS, job, |worker| {
                let thread = thread::Builder::new().name("cacheable-worker".into());
                // If there is no thread to be had, dropping the worker fails the job.
                drop(thread.spawn(|| block_on(worker)));
            }),
        }
    }
}

#[derive(Default)]
struct Pool(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    workers: usize,
}

impl Pool {
    fn submit(pool: &Arc<Self>, most_workers: usize, job: Job, start: impl FnOnce(Job)) -> bool {
        let mut queue = pool.0.lock();
        if queue.workers < most_workers {
            queue.workers += 1;
            drop(queue);
            start(Box::pin(Worker(Some(Arc::clone(pool))).work(job)));
        } else if queue.jobs.len() < MAX_QUEUED {
            queue.jobs.push_back(job);
        } else {
            return false;
        }
        true
    }
}

/// A place in a pool, until it is given up.
struct Worker(Option<Arc<Pool>>);

impl Worker {
    async fn work(mut self, first: Job) {
        let mut next = Some(first);
        while let Some(job) = next {
            // The panic hook has reported a panic, and the job's `Drop` deals with the rest.
            drop(AssertUnwindSafe(job).catch_unwind().await);
            next = self.next_or_leave();
        }
    }

    fn next_or_leave(&mut self) -> Option<Job> {
        let pool = self.0.take()?;
        let mut queue = pool.0.lock();
        let job = queue.jobs.pop_front();
        match job {
            Some(_) => self.0 = Some(Arc::clone(&pool)),
            None => queue.workers -= 1,
        }
        job
    }
}

impl Drop for Worker {
    /// A runtime that shuts down drops its workers. The last takes the jobs that nobody would run.
    fn drop(&mut self) {
        let Some(pool) = &self.0 else { return };
        let mut queue = pool.0.lock();
        queue.workers -= 1;
        let _orphans = (queue.workers == 0).then(|| mem::take(&mut queue.jobs));
        drop(queue);
    }
}
