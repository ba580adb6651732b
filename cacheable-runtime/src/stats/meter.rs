//! Where one named thing's calls and loads are counted.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::watch::{Describe, Watch};
use super::{Alerts, Counter, Counters, Stats};
use crate::reclaim::Readers;
use crate::time::{Clock, Nanos};

pub(crate) struct Meter {
    pub name: String,
    pub clock: Clock,
    /// Each thread counts beside its hazards, so that a hit finds both with one lookup.
    pub threads: Arc<Readers<Counters>>,
    watch: Option<Box<Watch>>,
    #[cfg(feature = "metrics")]
    pub(super) exporter: Box<super::export::Exporter>,
    /// Whether the last load took long enough to be worth reading the precise clock for.
    pub(super) loads_are_slow: AtomicBool,
    /// 0 until a load has been timed.
    usual_load_time: AtomicU64,
}

impl Meter {
    pub fn new(name: String, clock: Clock, alerts: Option<Alerts>) -> Self {
        Self {
            #[cfg(feature = "metrics")]
            exporter: Box::new(super::export::Exporter::new(&name)),
            name,
            clock,
            threads: Arc::default(),
            watch: alerts.map(|alerts| Box::new(Watch::new(alerts))),
            loads_are_slow: AtomicBool::new(true),
            usual_load_time: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn count(&self, counter: Counter) {
        self.add(counter, 1);
    }

    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.threads.this_thread().local.add(counter, amount);
    }

    /// The sums of all threads' counters.
    pub fn counted(&self) -> Stats {
        let mut stats = Stats::default();
        self.threads.locals().for_each(|counters| stats.add(counters));
        stats
    }

    /// About the median time of recent loads that succeeded, to within a factor of two.
    pub fn usual_load_time(&self) -> Option<Nanos> {
        Some(self.usual_load_time.load(Relaxed)).filter(|&time| time > 0)
    }

    /// Moves in small steps, so that one stalled load changes little, and most loads write nothing.
    pub(super) fn note_load_time(&self, time: Nanos) {
        let estimate = match self.usual_load_time() {
            None => time,
            Some(usual) if time / 2 > usual => usual + usual.div_ceil(2),
            Some(usual) if time < usual / 2 => usual / 2,
            Some(_) => return,
        };
        self.usual_load_time.store(estimate.max(1), Relaxed);
    }

    #[inline(always)]
    pub fn has_alerts(&self) -> bool {
        self.watch.is_some()
    }

    #[inline]
    pub fn alerts_show_keys(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.shows_keys())
    }

    /// Tells the alerts of a miss that was not answered with null.
    #[inline]
    pub fn note_miss(&self) {
        if self.has_alerts() {
            self.note_absent(&|| None, &|| None);
        }
    }

    /// Tells the alerts of a call that was answered with null. This may run their callback.
    #[inline(never)]
    pub fn note_absent(&self, key: Describe<'_>, caller: Describe<'_>) {
        if let Some(watch) = &self.watch
            && let Some(weight) = watch.sample()
        {
            watch.record(self, weight, watch.shows_keys().then(key).flatten(), caller());
        }
    }

    /// Counts an entry that the audit has shown to be wrong. This may run the alerts' callback.
    pub fn note_mismatch(&self) {
        self.count(Counter::AuditMismatches);
        self.watch.as_ref().inspect(|watch| watch.record_mismatch(self));
    }

    #[cfg(feature = "metrics")]
    pub fn publish(&self, stats: &Stats) {
        self.exporter.publish(stats);
    }
}
