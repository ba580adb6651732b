//! Counters, kept per thread so that counting writes no shared memory, and summed when asked.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

macro_rules! stats {
    (
        counted { $($(#[$counter_doc:meta])* $field:ident: $counter:ident,)* }
        read { $($(#[$gauge_doc:meta])* $gauge:ident,)* }
    ) => {
        /// One method's figures since it was first used. In a batch, each key counts as a call.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$counter_doc])* pub $field: u64,)*
            $($(#[$gauge_doc])* pub $gauge: u64,)*
        }

        #[derive(Clone, Copy)]
        pub(crate) enum Counter {
            $($counter,)*
        }

        const COUNTERS: usize = [$(Counter::$counter),*].len();

        impl Stats {
            pub(crate) fn add(&mut self, counters: &Counters) {
                $(self.$field += counters.get(Counter::$counter);)*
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
        /// Runs of the body, in the background too, but not through `bypass`.
        loads: Loads,
        /// Loads that returned an error.
        load_errors: LoadErrors,
        /// The time that all loads took together, in nanoseconds.
        load_nanos: LoadNanos,
        /// Misses that ended in null: the row turned out not to exist.
        null_misses: NullMisses,
        /// Misses that another caller's load answered.
        coalesced: Coalesced,
        /// Misses whose key was too large to cache.
        oversized_keys: OversizedKeys,
        /// Misses answered with an expired value, through `stale`.
        stale_hits: StaleHits,
        /// Background loads that `refresh` queued.
        refreshes: Refreshes,
        /// Those of them that failed, panicked or were dropped.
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
    }
    read {
        /// Values and null markers dropped to make room.
        evictions,
        /// Values and null markers dropped because of their age.
        expirations,
        /// Values held now.
        entries,
        /// Null markers held now.
        null_entries,
        /// Guards in force now.
        guards,
        /// Those of them that hold more keys than they were sized for, and so stop fewer.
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
}

/// One thread's counts.
#[derive(Default)]
pub(crate) struct Counters([AtomicU64; COUNTERS]);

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
