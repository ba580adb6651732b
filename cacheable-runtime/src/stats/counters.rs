//! Counters, kept per thread so that counting writes no shared memory, and summed when asked.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

macro_rules! stats {
    (
        counted { $($(#[doc = $counter_doc:literal])* $field:ident: $counter:ident,)* }
        read { $($(#[doc = $gauge_doc:literal])* $gauge:ident,)* }
    ) => {
        /// One method's figures since it was first used. In a batch, each key counts as a call.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[doc = $counter_doc])* pub $field: u64,)*
            $($(#[doc = $gauge_doc])* pub $gauge: u64,)*
        }

        #[derive(Clone, Copy)]
        pub(crate) enum Counter {
            $($counter,)*
        }

        const COUNTERS: usize = [$(Counter::$counter),*].len();

        #[cfg(feature = "metrics")]
        pub(super) const FIGURES: &[Figure] = &[
            $(Figure {
                name: stringify!($field),
                help: concat!($($counter_doc),*),
                is_counted: true,
                field: |stats| &mut stats.$field,
            },)*
            $(Figure {
                name: stringify!($gauge),
                help: concat!($($gauge_doc),*),
                is_counted: false,
                field: |stats| &mut stats.$gauge,
            },)*
        ];

        impl Stats {
            pub(crate) fn add(&mut self, counters: &Counters) {
                $(self.$field += counters.get(Counter::$counter);)*
            }

            pub(crate) fn plus(self, other: Self) -> Self {
                Self {
                    $($field: self.$field + other.$field,)*
                    $($gauge: self.$gauge + other.$gauge,)*
                }
            }
        }
    };
}

stats! {
    counted {
        /// Calls answered with a cached value.
        hits: Hits,
        /// Calls answered by a null marker.
        null_hits: NullHits,
        /// Calls answered with null because a guard ruled the key out.
        guard_rejections: GuardRejections,
        /// Calls answered with null because `validate` was false.
        validate_rejections: ValidateRejections,
        /// Calls that none of the above answered.
        misses: Misses,
        /// Calls that `bypass` or `disable` sent straight to the body. They are not among `calls()`.
        bypassed: Bypassed,
        /// Writes that dropped a key or cleared the method, from other nodes too.
        invalidations: Invalidations,
        /// Runs of the body, in the background too, but not through `bypass`.
        loads: Loads,
        /// Loads that returned an error or panicked.
        load_errors: LoadErrors,
        /// The time that all loads took together, in nanoseconds.
        load_nanos: LoadNanos,
        /// Misses that ended in null: the row turned out not to exist.
        null_misses: NullMisses,
        /// Misses that another caller's load answered.
        coalesced: Coalesced,
        /// Misses whose key was too large to cache.
        oversized_keys: OversizedKeys,
        /// Loaded or given values that were not kept, as each alone outweighs `capacity`.
        oversized_values: OversizedValues,
        /// Misses answered with an expired value, through `stale`.
        stale_hits: StaleHits,
        /// Background loads that `refresh` queued.
        refreshes: Refreshes,
        /// Refreshes that failed, panicked or were dropped.
        refresh_failures: RefreshFailures,
        /// Misses that `defer` answered with the fallback.
        deferred: Deferred,
        /// Background loads dropped because their queue was full.
        dropped_jobs: DroppedJobs,
        /// Loads given up after `timeout`.
        timeouts: Timeouts,
        /// Loads refused because too many were running and queued.
        overload_refusals: OverloadRefusals,
        /// Loads refused by the limit on loads per second.
        rate_refusals: RateRefusals,
        /// Loads refused because the circuit breaker was open.
        breaker_refusals: BreakerRefusals,
        /// Loads refused because the caller was on the deny list.
        deny_refusals: DenyRefusals,
        /// Keys found in Redis.
        remote_hits: RemoteHits,
        /// Keys that this node got the lease to load for all.
        remote_misses: RemoteMisses,
        /// Keys loaded without Redis: it was unavailable or full, or the key was just written.
        remote_skips: RemoteSkips,
        /// Entries in Redis that were corrupt, oversized or of another `version`.
        remote_rejects: RemoteRejects,
        /// Keys and values that could not be shared. `Cache::redis_problems` says why.
        remote_unshared: RemoteUnshared,
        /// Hits that the audit answered with the body's result.
        audits: Audits,
        /// Hits sampled for the audit and served as they were, since the body failed or had no permit.
        audit_skips: AuditSkips,
        /// Audits whose values could not be compared, as for lack of `PartialEq`.
        audit_unchecked: AuditUnchecked,
        /// Audits that found a difference, and dropped the entry.
        audit_differences: AuditDifferences,
        /// Differences that no write explained: the cache was wrong.
        audit_mismatches: AuditMismatches,
    }
    read {
        /// Values and null markers dropped to make room.
        evictions,
        /// Values and null markers dropped because of their age.
        expirations,
        /// Values held now.
        entries,
        /// Their total weight, which `capacity` bounds.
        weight,
        /// Null markers held now.
        null_entries,
        /// Guards in force now.
        guards,
        /// Guards in force that hold more keys than they were sized for, and so stop fewer.
        overfilled_guards,
    }
}

impl Stats {
    /// Every call that went through the cache, however it was answered.
    pub fn calls(&self) -> u64 {
        self.hits + self.null_hits + self.guard_rejections + self.validate_rejections + self.misses
    }

    /// The calls that were answered with null, by any layer.
    pub fn absent(&self) -> u64 {
        self.null_hits + self.guard_rejections + self.validate_rejections + self.null_misses
    }

    /// The loads that `Limits` refused, for any reason.
    pub fn refusals(&self) -> u64 {
        self.overload_refusals + self.rate_refusals + self.breaker_refusals + self.deny_refusals
    }

    /// The share of calls that a cached value or null marker answered, from 0 to 1, if there were any.
    pub fn hit_ratio(&self) -> Option<f64> {
        (self.calls() > 0).then(|| (self.hits + self.null_hits) as f64 / self.calls() as f64)
    }

    /// How long a load took on average, if there were any.
    pub fn mean_load_time(&self) -> Option<Duration> {
        self.load_nanos.checked_div(self.loads).map(Duration::from_nanos)
    }
}

/// A field of [`Stats`], for code that treats them all alike.
#[cfg(feature = "metrics")]
pub(super) struct Figure {
    pub name: &'static str,
    pub help: &'static str,
    pub is_counted: bool,
    pub field: fn(&mut Stats) -> &mut u64,
}

/// One thread's counts.
pub(crate) struct Counters([AtomicU64; COUNTERS]);

impl Default for Counters {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; COUNTERS])
    }
}

impl Counters {
    /// Only the owning thread may call this, which is why it needs no atomic addition.
    #[inline(always)]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.0[counter as usize].store(self.get(counter).wrapping_add(amount), Relaxed);
    }

    #[inline(always)]
    pub fn get(&self, counter: Counter) -> u64 {
        self.0[counter as usize].load(Relaxed)
    }
}

/// The [`Stats`] of every method that has used a [`Cache`](crate::Cache), sorted by name.
///
/// `Display` shows the main figures as a table.
#[derive(Clone, Debug, Default)]
pub struct CacheStats(pub(crate) Vec<(String, Stats)>);

impl CacheStats {
    /// The figures of the method with this name, such as `"Users::by_id"`.
    pub fn get(&self, name: &str) -> Option<&Stats> {
        self.iter().find_map(|(method, stats)| (method == name).then_some(stats))
    }

    /// Each method's name and figures.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Stats)> {
        self.0.iter().map(|(name, stats)| (name.as_str(), stats))
    }
}
