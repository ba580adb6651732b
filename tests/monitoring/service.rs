//! A repository whose ids say how a call ends.

use std::time::Duration;

use cacheable_runtime::{Cache, CacheBuilder, ManualClock, cacheable};

use crate::support::Gate;

/// Ids from here on have no row.
pub const ABSENT: u64 = 1 << 40;
pub const INVALID: u64 = 0;
pub const FAILING: u64 = 13;
pub const PANICKING: u64 = 666;

pub type Row = Result<Option<u64>, &'static str>;

pub struct Service {
    pub cache: Cache,
    pub clock: ManualClock,
    pub gate: Gate,
}

impl Service {
    pub fn new() -> Self {
        Self::with(Cache::builder())
    }

    pub fn with(cache: CacheBuilder) -> Self {
        let clock = ManualClock::new();
        Self { cache: cache.clock(clock.clone()).build(), clock, gate: Gate::opened() }
    }

    #[cacheable(validate = id != INVALID, capacity = 3, timeout = "1s", fallback = |_| Err("late"))]
    pub async fn by_id(&self, id: u64) -> Row {
        self.query(id).await
    }

    /// Takes 20 ms.
    pub async fn query(&self, id: u64) -> Row {
        self.gate.pass().await;
        self.clock.advance(Duration::from_millis(20));
        match id {
            FAILING => Err("down"),
            PANICKING => panic!("the driver panicked"),
            _ => Ok((id < ABSENT).then_some(id)),
        }
    }
}
