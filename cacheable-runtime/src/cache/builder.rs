use std::fmt;

use super::Cache;
use crate::engine::Context;
#[cfg(feature = "redis")]
use crate::redis::{Namespace, Redis};
use crate::stats::Alerts;
use crate::time::ManualClock;

/// Sets up a [`Cache`]. Get one from [`Cache::builder`].
#[derive(Default)]
#[must_use = "call `build` to get the cache"]
pub struct CacheBuilder(Context);

impl CacheBuilder {
    /// Takes the time from `clock` instead of the system.
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.0.clock = clock.into();
        self
    }

    /// Watches every method for a falling hit ratio or a surge of absent keys.
    pub fn alerts(mut self, alerts: Alerts) -> Self {
        self.0.alerts = Some(alerts);
        self
    }

    /// Shares the entries of methods that have `remote` with every cache that has the same Redis
    /// and `namespace`. Give each database a namespace of its own.
    #[cfg(feature = "redis")]
    pub fn redis(mut self, redis: &Redis, namespace: &str) -> Self {
        self.0.namespace = Some(Namespace::new(redis, namespace));
        self
    }

    /// The cache.
    pub fn build(self) -> Cache {
        Cache::with(self.0)
    }
}

impl fmt::Debug for CacheBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheBuilder").finish_non_exhaustive()
    }
}
