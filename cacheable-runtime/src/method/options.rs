//! The attribute's options, as the macro hands them over.
#![allow(missing_docs, reason = "public only to expansions, and named as the options are")]

use std::num::NonZeroU32;
use std::time::Duration;

use crate::limits::Limits;
use crate::store::{Bounds, Lifetime, Terms};
use crate::tier::Sharing;
use crate::time::{NEVER, Nanos, SECOND, nanos};
use crate::types::{AnyItem, Key, ValueRef};

const DEFAULT_TTL: Nanos = 300 * SECOND;
const DEFAULT_NULL_TTL: Nanos = 30 * SECOND;
const DEFAULT_LOCK_TIMEOUT: Nanos = 10 * SECOND;
const DEFAULT_CAPACITY: u64 = 10_000;

/// The options that are read once, when a method first uses a `Cache`.
pub struct Setup<B: Key, K: Key> {
    pub(crate) name: String,
    pub(crate) bounds: Bounds,
    pub(crate) describe_key: Option<DescribeKey<K>>,
    pub(crate) sharing: Option<Sharing<B, K>>,
}

pub type DescribeKey<K> = fn(&<K as crate::types::key::Storable>::Stored) -> String;

impl<B: Key, K: Key> Setup<B, K> {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            bounds: Bounds { weight: DEFAULT_CAPACITY, nulls: DEFAULT_CAPACITY },
            describe_key: None,
            sharing: None,
        }
    }

    pub fn describe_keys(mut self, describe: Option<DescribeKey<K>>) -> Self {
        self.describe_key = describe;
        self
    }

    #[track_caller]
    pub fn capacity(mut self, capacity: impl TryInto<u64>) -> Self {
        self.bounds.weight = size("capacity", capacity);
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

/// The options that say how to load. They are read on each miss.
#[derive(Clone)]
pub(crate) struct LoadOptions {
    pub lock: bool,
    pub lock_timeout: Nanos,
    pub timeout: Nanos,
    pub limits: Option<Limits>,
}

impl LoadOptions {
    /// Whether the method has an answer for a refusal.
    pub fn expect_refusals(&self) -> bool {
        self.limits.is_some() || self.timeout != NEVER
    }
}

/// The options that are read on each miss, and when a handle is made.
#[derive(Clone)]
pub struct Options {
    pub(crate) load: LoadOptions,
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
    ($($option:ident => $($field:ident).+,)*) => {$(
        #[inline]
        pub fn $option(mut self, duration: Duration) -> Self {
            self.$($field).+ = nanos(duration).into();
            self
        }
    )*};
}

impl Options {
    pub const DEFAULT: Self = Self {
        load: LoadOptions {
            lock: true,
            lock_timeout: DEFAULT_LOCK_TIMEOUT,
            timeout: NEVER,
            limits: None,
        },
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

    durations! {
        ttl => ttl,
        null_ttl => null_ttl,
        local_ttl => local_ttl,
        jitter => jitter,
        refresh => refresh,
        stale => stale,
        lock_timeout => load.lock_timeout,
        timeout => load.timeout,
    }

    pub fn ttl_of(mut self, ttl_of: fn(&dyn AnyItem) -> Duration) -> Self {
        self.ttl_of = Some(ttl_of);
        self
    }

    pub fn weigh(mut self, weigh: fn(&dyn AnyItem) -> u64) -> Self {
        self.weigh = Some(weigh);
        self
    }

    pub fn lock(mut self, lock: bool) -> Self {
        self.load.lock = lock;
        self
    }

    pub fn defer(mut self, defer: bool) -> Self {
        self.defer = defer;
        self
    }

    pub fn limits(mut self, limits: &Limits) -> Self {
        self.load.limits = Some(limits.clone());
        self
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

    pub(crate) fn never_expires(&self) -> bool {
        self.ttl == NEVER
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

    pub(crate) fn terms_for_new(&self, value: ValueRef<'_>, now: Nanos) -> Option<Terms> {
        self.terms(value, self.life_of(value), now)
    }

    /// How to keep a value that is good for `life` from `now`, if at all.
    #[inline]
    pub(crate) fn terms(&self, value: ValueRef<'_>, life: Nanos, now: Nanos) -> Option<Terms> {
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
        let weight = NonZeroU32::new(weight.try_into().ok()?).unwrap_or(NonZeroU32::MIN);
        (lifetime.discard_at > now).then_some(Terms {
            now,
            lifetime,
            weight,
            is_null: value.is_none(),
        })
    }
}
