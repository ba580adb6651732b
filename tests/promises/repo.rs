//! A repository over a pretend database, to which each topic adds the methods that it needs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cacheable_runtime::{Cache, ManualClock, cacheable};

use crate::support::{Calls, Gate, Task, settle};

/// Rows exist for the ids below this.
pub const ABSENT: u64 = 1_000_000;
pub const SECOND: Duration = Duration::from_secs(1);
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Repo {
    pub cache: Cache,
    pub clock: ManualClock,
    pub queries: Calls,
    /// Holds each query after it has read its row.
    pub gate: Gate,
    version: AtomicU64,
    is_down: AtomicBool,
}

/// Not `Clone`, like most drivers' errors.
#[derive(Debug, PartialEq)]
pub struct Down;

impl Repo {
    pub fn new() -> Self {
        let repo = Self::gated();
        repo.gate.open();
        repo
    }

    pub fn gated() -> Self {
        let clock = ManualClock::new();
        Self {
            cache: Cache::builder().clock(clock.clone()).build(),
            clock,
            queries: Calls::default(),
            gate: Gate::default(),
            version: AtomicU64::new(1),
            is_down: AtomicBool::new(false),
        }
    }

    /// Changes every row behind the cache's back, and returns the new version.
    pub fn update(&self) -> u64 {
        self.version.fetch_add(1, SeqCst) + 1
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }

    /// A row is just its version.
    pub fn row(&self, id: u64) -> Option<u64> {
        self.queries.record();
        (id < ABSENT).then(|| self.version.load(SeqCst))
    }

    pub async fn query(&self, id: u64) -> Result<Option<u64>, Down> {
        let row = self.row(id);
        let answer = if self.is_down.load(SeqCst) { Err(Down) } else { Ok(row) };
        self.gate.pass().await;
        answer
    }

    #[cacheable]
    pub async fn by_id(&self, id: u64) -> Result<Option<u64>, Down> {
        self.query(id).await
    }

    #[cacheable]
    pub fn blocking(&self, id: u64) -> Option<u64> {
        let row = self.row(id);
        self.gate.pass_blocking();
        row
    }

    /// How many queries `work` makes.
    pub fn queries_in<R>(&self, work: impl FnOnce() -> R) -> u64 {
        let before = self.queries.count();
        work();
        self.queries.count() - before
    }
}

/// Starts `count` calls, one after another.
pub fn crowd<'a, F: Future + 'a>(count: usize, call: impl Fn() -> F) -> Vec<Task<'a, F::Output>> {
    (0..count).map(|_| Task::start(call())).collect()
}

#[track_caller]
pub fn answers<T>(mut calls: Vec<Task<'_, T>>) -> Vec<T> {
    settle(&mut calls);
    calls.into_iter().map(Task::finish).collect()
}

#[track_caller]
pub fn assert_all_get<T: PartialEq + std::fmt::Debug>(calls: Vec<Task<'_, T>>, expected: T) {
    answers(calls).iter().for_each(|answer| assert_eq!(*answer, expected));
}
