use std::fmt;
#[cfg(feature = "redis")]
use std::sync::Arc;
use std::time::Duration;

use super::Cache;
use crate::dependency::DEFAULT_SETTLE;
use crate::engine::{Auditor, Context};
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
    audit: f64,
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

    /// Has this share of hits run the body too, and answer with its result. If the body returns an
    /// error, times out or finds no room under its `Limits`, the hit is the answer.
    ///
    /// A difference drops the entry. Unless a write reaches it within `settle`, or a feed's `max_lag`,
    /// it counts in [`Stats::audit_mismatches`](crate::Stats::audit_mismatches) and raises an alert.
    /// With any share above 0, every hit takes its shard's lock.
    ///
    /// # Panics
    /// Unless `share` is from 0 to 1.
    #[track_caller]
    pub fn audit(mut self, share: f64) -> Self {
        assert!(
            (0.0..=1.0).contains(&share),
            "the `audit` share is {share}; give a fraction from 0 to 1, such as 0.01 for 1% of hits"
        );
        self.audit = share;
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
        if self.audit > 0.0 {
            let max_lag = self.feed.as_ref().map_or(0, |sink| nanos(sink.max_lag()));
            let patience = context.tracker.settle.max(max_lag);
            context.auditor = Some(Auditor::new(self.audit, patience, &context.tracker));
        }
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
