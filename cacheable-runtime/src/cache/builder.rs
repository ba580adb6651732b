use std::fmt;
#[cfg(feature = "redis")]
use std::sync::Arc;
use std::time::Duration;

use super::Cache;
use crate::dependency::DEFAULT_SETTLE;
use crate::engine::Context;
use crate::feed::Sink;
#[cfg(feature = "redis")]
use crate::redis::{Namespace, Redis};
use crate::stats::Alerts;
use crate::time::{Clock, ManualClock, Nanos, nanos};

/// Sets up a [`Cache`]. Get one from [`Cache::builder`].
#[derive(Default)]
#[must_use = "call `build` to get the cache"]
pub struct CacheBuilder {
    clock: Clock,
    settle: Option<Nanos>,
    alerts: Option<Alerts>,
    feed: Option<Sink>,
    #[cfg(feature = "redis")]
    redis: Option<(Redis, String)>,
}

impl CacheBuilder {
    /// Takes the time from `clock` instead of the system.
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.clock = clock.into();
        self
    }

    /// How long after a write its commit may still be invisible to reads, as on a replica; 2 seconds
    /// by default. What is loaded in that time, and the write reaches, is loaded once more after it.
    pub fn settle(mut self, settle: Duration) -> Self {
        self.settle = Some(nanos(settle));
        self
    }

    /// Watches every method for a falling hit ratio or a surge of absent keys.
    pub fn alerts(mut self, alerts: Alerts) -> Self {
        self.alerts = Some(alerts);
        self
    }

    /// Shares every write, and the entries of methods that have `remote`, with the caches that have the
    /// same Redis and `namespace`. Give each database a namespace of its own.
    #[cfg(feature = "redis")]
    pub fn redis(mut self, redis: &Redis, namespace: &str) -> Self {
        self.redis = Some((redis.clone(), namespace.to_owned()));
        self
    }

    /// Has a feed tell the cache of committed changes, so that writes need no targets.
    pub fn feed(mut self, feed: &impl AsRef<Sink>) -> Self {
        self.feed = Some(feed.as_ref().clone());
        self
    }

    /// The cache.
    pub fn build(self) -> Cache {
        let mut context = Context::new(self.clock, self.settle.unwrap_or(DEFAULT_SETTLE));
        context.alerts = self.alerts;
        #[cfg(feature = "redis")]
        if let Some((redis, namespace)) = self.redis {
            context.namespace =
                Some(Namespace::new(&redis, &namespace, Arc::clone(&context.tracker)));
        }
        context.feed = self.feed.map(|sink| sink.attach(Box::new(context.clone())));
        Cache::with(context)
    }
}

impl fmt::Debug for CacheBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheBuilder").finish_non_exhaustive()
    }
}
