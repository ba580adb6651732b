//! A database in simulated time, to which each topic adds the methods that it needs.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cacheable_runtime::{Cache, Limits, LimitsBuilder, Unavailable, cacheable};

use crate::support::{Calls, Timeline};

pub const NEVER: u64 = u64::MAX;

pub type Row = Result<Option<u64>, Unavailable>;

pub struct Scene {
    pub cache: Cache,
    pub limits: Limits,
    pub time: Timeline,
    pub queries: Calls,
    pub most_at_once: AtomicU64,
    running: AtomicU64,
    /// How long the first queries take. The last figure is for all the rest.
    durations: Vec<u64>,
}

impl Scene {
    pub fn new(durations: &[u64]) -> Self {
        let time = Timeline::default();
        Self {
            cache: Cache::builder().clock(time.clock.clone()).build(),
            limits: Limits::default(),
            time,
            queries: Calls::default(),
            most_at_once: AtomicU64::new(0),
            running: AtomicU64::new(0),
            durations: durations.into(),
        }
    }

    pub fn limited(self, limit: impl FnOnce(LimitsBuilder) -> LimitsBuilder) -> Self {
        Self { limits: limit(Limits::builder().clock(self.time.clock.clone())).build(), ..self }
    }

    pub fn uncached(self) -> Self {
        Self { cache: Cache::disabled(), ..self }
    }

    /// Returns the number of this query, from 1.
    pub async fn query(&self) -> u64 {
        let number = self.queries.record();
        self.most_at_once.fetch_max(self.running.fetch_add(1, SeqCst) + 1, SeqCst);
        self.time.sleep(self.durations[self.durations.len().min(number as usize) - 1]).await;
        self.running.fetch_sub(1, SeqCst);
        number
    }

    #[cacheable]
    pub async fn by_id(&self, id: u64) -> Option<u64> {
        self.query().await;
        Some(id)
    }

    #[cacheable(limits = self.limits)]
    pub async fn limited_by_id(&self, id: u64) -> Row {
        self.query().await;
        Ok(Some(id))
    }
}

/// The longest of the times that `Timeline::after` gave.
pub fn longest<T>(calls: &[(T, u64)]) -> u64 {
    calls.iter().map(|(_, took)| *took).max().unwrap()
}
