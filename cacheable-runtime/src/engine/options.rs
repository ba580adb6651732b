//! The attribute's options, as the macro hands them over.
#![allow(missing_docs, reason = "public only to expansions, and named as the options are")]

use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::quality::FixedState;

use super::schema::Schema;
use super::{Compare, Context};
use crate::limits::Limits;
use crate::shard::{Bounds, Leader, Lifetime, LoaderId, Retention};
use crate::stats::Meter;
use crate::tier::{Local, Tier};
use crate::time::{MILLISECOND, NEVER, Nanos, SECOND, nanos};
use crate::types::{AnyItem, Key, ValueRef};
use crate::wait::Progress;

const DEFAULT_TTL: Nanos = 300 * SECOND;
const DEFAULT_NULL_TTL: Nanos = 30 * SECOND;
pub(super) const DEFAULT_LOCK_TIMEOUT: Nanos = 10 * SECOND;
const DEFAULT_CAPACITY: u64 = 10_000;

/// Stands in for a method's usual load time until one of its loads has succeeded.
const UNKNOWN_LOAD_TIME: Nanos = 50 * MILLISECOND;

/// The options that are read once, when a method first uses a `Cache`.
pub struct Setup<B: Key, K: Key> {
    pub(crate) name: String,
    /// A word for each part of the key that says which row is meant.
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    pub(super) key_names: &'static str,
    /// See `Callees`.
    pub(crate) functions: &'static str,
    pub(super) scoping: Scoping,
    pub(crate) bounds: Bounds,
    pub(crate) describe_key: Option<DescribeKey<K>>,
    pub(super) compare: Option<Compare>,
    #[cfg(feature = "redis")]
    pub(crate) sharing: Option<crate::redis::Sharing<B, K>>,
    pub(super) schema: Option<Schema<B, K>>,
}

/// What a method's key says of whose rows it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scoping {
    /// It has a `tenant`, or a value in `reads`, that its callers do not pass.
    Inferred,
    /// It has `key(..)`, `tenant = false` or `skip(self)`, or else no `self`.
    Stated,
    /// Nothing, although it has `self`.
    Unstated,
}

pub type DescribeKey<K> = fn(&<K as crate::types::key::Storable>::Stored) -> String;

impl<B: Key, K: Key> Setup<B, K> {
    pub fn new(name: &str, key_names: &'static str) -> Self {
        Self {
            name: name.into(),
            key_names,
            functions: "",
            scoping: Scoping::Stated,
            bounds: Bounds { values: DEFAULT_CAPACITY, nulls: DEFAULT_CAPACITY, is_weight: false },
            describe_key: None,
            compare: None,
            #[cfg(feature = "redis")]
            sharing: None,
            schema: None,
        }
    }

    /// The method's second tier, if it asks for one and its `Cache` has one.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(super) fn tier(
        &self,
        local: Weak<dyn Local<B, K>>,
        context: &Context,
    ) -> Option<Arc<dyn Tier<B, K>>> {
        #[cfg(feature = "redis")]
        if let Some((sharing, namespace)) = self.sharing.as_ref().zip(context.namespace.as_ref()) {
            return Some((sharing.attach)(
                sharing,
                local,
                namespace,
                &self.name,
                self.bounds.nulls,
            ));
        }
        None
    }

    pub fn functions(mut self, functions: &'static str) -> Self {
        self.functions = functions;
        self
    }

    pub fn scoping(mut self, scoping: Scoping) -> Self {
        self.scoping = scoping;
        self
    }

    /// Says that `capacity` is in the units of `weigh`.
    pub fn weighed(mut self) -> Self {
        self.bounds.is_weight = true;
        self
    }

    pub fn describe_keys(mut self, describe: Option<DescribeKey<K>>) -> Self {
        self.describe_key = describe;
        self
    }

    pub fn compare(mut self, compare: Option<Compare>) -> Self {
        self.compare = compare;
        self
    }

    #[track_caller]
    pub fn capacity(mut self, capacity: impl TryInto<u64>) -> Self {
        self.bounds.values = size("capacity", capacity);
        self
    }

    #[track_caller]
    pub fn null_capacity(mut self, capacity: impl TryInto<u64>) -> Self {
        self.bounds.nulls = size("null_capacity", capacity);
        self
    }
}

#[track_caller]
pub fn size(option: &str, size: impl TryInto<u64>) -> u64 {
    match size.try_into() {
        Ok(size) => size,
        Err(_) => panic!("`{option}` must be a number from 0 to `u64::MAX`"),
    }
}

/// The options that are read on each miss, and when a handle is made.
#[derive(Clone)]
pub struct Options {
    pub(crate) lock: bool,
    lock_timeout: Option<Nanos>,
    pub(crate) timeout: Nanos,
    pub(crate) limits: Option<Limits>,
    /// Stands for the types of the skipped arguments that the body uses.
    skipped: Option<NonZeroU64>,
    pub(crate) refresh: Nanos,
    pub(crate) defer: bool,
    ttl: Nanos,
    ttl_of: Option<fn(&dyn AnyItem) -> Duration>,
    null_ttl: Option<Nanos>,
    local_ttl: Nanos,
    jitter: Nanos,
    stale: Nanos,
    weigh: Option<fn(&dyn AnyItem) -> u64>,
}

macro_rules! durations {
    ($($option:ident)*) => {$(
        #[inline]
        pub fn $option(mut self, duration: Duration) -> Self {
            self.$option = nanos(duration).into();
            self
        }
    )*};
}

impl Options {
    pub const DEFAULT: Self = Self {
        lock: true,
        lock_timeout: None,
        timeout: NEVER,
        limits: None,
        skipped: None,
        refresh: NEVER,
        defer: false,
        ttl: DEFAULT_TTL,
        ttl_of: None,
        null_ttl: None,
        local_ttl: NEVER,
        jitter: 0,
        stale: 0,
        weigh: None,
    };

    durations! { ttl null_ttl local_ttl jitter refresh stale lock_timeout timeout }

    pub fn ttl_of(mut self, ttl_of: fn(&dyn AnyItem) -> Duration) -> Self {
        self.ttl_of = Some(ttl_of);
        self
    }

    pub fn weigh(mut self, weigh: fn(&dyn AnyItem) -> u64) -> Self {
        self.weigh = Some(weigh);
        self
    }

    pub fn lock(mut self, lock: bool) -> Self {
        self.lock = lock;
        self
    }

    pub fn defer(mut self, defer: bool) -> Self {
        self.defer = defer;
        self
    }

    pub fn limits(mut self, limits: &Limits) -> Self {
        self.limits = Some(limits.clone());
        self
    }

    #[inline]
    pub fn skipping<Arguments>(mut self, _: &Arguments) -> Self {
        self.skipped =
            NonZeroU64::new(FixedState::default().hash_one(typeid::of::<Arguments>()) | 1);
        self
    }

    /// Takes the options that a batch does not inherit from `batch`.
    pub(crate) fn loading_as(self, batch: Self) -> Self {
        Self { timeout: batch.timeout, limits: batch.limits, skipped: batch.skipped, ..self }
    }

    /// `lock_timeout`, or its default.
    #[inline]
    pub(crate) fn longest_wait(&self) -> Nanos {
        self.lock_timeout.unwrap_or(DEFAULT_LOCK_TIMEOUT)
    }

    /// How long to wait for a load that may need a skipped argument of this call's.
    pub(crate) fn patience(&self, meter: &Meter) -> Option<Nanos> {
        let usual = meter.usual_load_time().unwrap_or(UNKNOWN_LOAD_TIME);
        let adapts = self.skipped.is_some() && self.lock_timeout.is_none();
        adapts.then_some(usual.saturating_mul(3).max(MILLISECOND))
    }

    #[inline(always)]
    pub(crate) fn leader(&self, id: LoaderId, progress: Option<Arc<Progress>>) -> Leader {
        Leader { id, progress, skipped: self.skipped, is_queued: self.limits.is_some() }
    }

    /// Whether the method has an answer for a refusal.
    pub(crate) fn expect_refusals(&self) -> bool {
        self.limits.is_some() || self.timeout != NEVER
    }

    /// `local_ttl` bounds a copy. Without a second tier the local entry is the only one.
    #[inline]
    pub(crate) fn for_tiers(mut self, has_second: bool) -> Self {
        if self.local_ttl != NEVER && !has_second {
            self.local_ttl = NEVER;
        }
        self
    }

    pub(crate) fn refreshes(&self) -> bool {
        self.refresh != NEVER
    }

    /// How long a value is good for, jitter included. Zero means that it is not to be served again.
    #[inline]
    pub(crate) fn life_of(&self, value: ValueRef<'_>) -> Nanos {
        let ttl = match (value, self.ttl_of) {
            (Some(item), Some(ttl_of)) => nanos(ttl_of(item)),
            (Some(_), None) => self.ttl,
            (None, _) => self.null_ttl.unwrap_or(self.ttl.min(DEFAULT_NULL_TTL)),
        };
        match (ttl, self.jitter) {
            (0, _) | (_, 0) => ttl,
            (_, jitter) => ttl.saturating_add(fastrand::u64(..=jitter)),
        }
    }

    /// How to keep a value that is good for `life` from `now`, if at all.
    #[inline]
    pub(crate) fn retention(
        &self,
        value: ValueRef<'_>,
        life: Nanos,
        now: Nanos,
    ) -> Option<Retention> {
        // Null markers are neither refreshed nor served stale.
        let (weight, refresh, stale) = match value {
            Some(item) => (self.weigh.map_or(1, |weigh| weigh(item)), self.refresh, self.stale),
            None => (1, NEVER, 0),
        };
        let expires_at = now.saturating_add(life.min(self.local_ttl));
        let lifetime = Lifetime {
            refresh_at: now.saturating_add(refresh),
            expires_at,
            discard_at: expires_at.saturating_add(stale),
        };
        // Weightless values would be unbounded in number.
        let (weight, is_null) = (weight.max(1), value.is_none());
        (lifetime.discard_at > now).then_some(Retention { now, lifetime, weight, is_null })
    }
}
