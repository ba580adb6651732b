//! A database that tests can change, hold up and break.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cacheable_runtime::{Cache, Limits, LimitsBuilder, ManualClock, Unavailable};

use crate::support::Gate;

pub type Row = Result<Option<u64>, Error>;
pub type Rows = Result<HashMap<u64, u64>, Error>;

/// Ids from here on have no row.
pub const ABSENT: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    Down,
    Refused(Unavailable),
}

impl From<Unavailable> for Error {
    fn from(why: Unavailable) -> Self {
        Self::Refused(why)
    }
}

pub fn refused<T>(why: Unavailable) -> Result<T, Error> {
    Err(why.into())
}

/// What every row reads as.
#[derive(Clone, Copy)]
pub enum State {
    Version(u64),
    Deleted,
    Down,
    Panicking,
}

/// Each topic gives this the cached methods that it needs.
#[derive(Clone)]
pub struct Db {
    pub cache: Cache,
    pub limits: Limits,
    pub gate: Gate,
    pub clock: ManualClock,
    pub state: Arc<Mutex<State>>,
}

impl Db {
    pub fn new() -> Self {
        Self::limited(|limits| limits)
    }

    pub fn limited(limit: impl FnOnce(LimitsBuilder) -> LimitsBuilder) -> Self {
        let clock = ManualClock::new();
        Self {
            cache: Cache::builder().clock(clock.clone()).build(),
            limits: limit(Limits::builder().clock(clock.clone())).build(),
            gate: Gate::opened(),
            clock,
            state: Arc::new(Mutex::new(State::Version(1))),
        }
    }

    pub fn set(&self, state: State) {
        *self.state.lock().unwrap() = state;
    }

    pub fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    pub fn queries(&self) -> u64 {
        self.gate.arrivals()
    }

    /// Reads first and waits at the gate afterwards, as a slow reply does.
    pub async fn query(&self, id: u64) -> Row {
        let state = *self.state.lock().unwrap();
        self.gate.pass().await;
        match state {
            State::Version(version) => Ok((id < ABSENT).then_some(version)),
            State::Deleted => Ok(None),
            State::Down => Err(Error::Down),
            State::Panicking => panic!("the driver panicked"),
        }
    }

    pub fn query_blocking(&self, id: u64) -> Row {
        futures::executor::block_on(self.query(id))
    }

    pub async fn query_many(&self, ids: &[u64]) -> Rows {
        let version = self.query(0).await?;
        Ok(ids.iter().filter(|&&id| id < ABSENT).filter_map(|&id| Some((id, version?))).collect())
    }

    /// A background job holds a clone of `self` until its body has ended.
    pub fn jobs(&self) -> usize {
        Arc::strong_count(&self.state) - 1
    }
}

/// Lets background jobs go as far as they can. On one thread, they move at no other time.
pub async fn run_jobs() {
    for _ in 0..16 {
        tokio::task::yield_now().await;
    }
}
