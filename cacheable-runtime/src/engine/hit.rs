//! The calls that are answered without a lock: hits, and keys that a guard rules out.

use std::hint;
use std::sync::atomic::Ordering::Relaxed;

use super::Method;
use crate::dependency::scope;
use crate::guard::{Guards, Moment};
use crate::pattern::{ANY_TABLE, Pattern, Patterns};
use crate::shard::Freshness;
use crate::stats::{Counter, Describe};
use crate::table::{Item, Pinned, PinnedItem};
use crate::tier::Local;
use crate::time::Nanos;
use crate::types::{Key, View};

pub(crate) enum Answered<T> {
    Item(T),
    Null,
    No,
}

impl<B: Key, K: Key> Method<B, K> {
    /// `take` makes the caller's copy of an item.
    #[inline(always)]
    pub fn lookup<T>(
        &self,
        hash: u64,
        key: View<'_, B, K>,
        now: Nanos,
        caller: Describe<'_>,
        take: impl FnOnce(Item<'_>) -> T,
    ) -> Answered<T> {
        match self.find(hash, key, now, caller) {
            Answered::Item(item) => Answered::Item(take(item.get())),
            Answered::Null => Answered::Null,
            Answered::No => Answered::No,
        }
    }

    // Copying this into every method would only slow a debug build down.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn find(
        &self,
        hash: u64,
        key: View<'_, B, K>,
        now: Nanos,
        caller: Describe<'_>,
    ) -> Answered<PinnedItem<'_>> {
        let (reader, meter) = (self.shards.table.reader(), &self.core.meter);
        let counters = reader.local();
        let fresh = if scope::is_active() {
            None
        } else {
            let pinned = reader.find(hash, move |stored| <(B, K)>::matches(key, stored));
            pinned.filter(|it| meter.clock.is_before(now, it.entry().fresh_until.load(Relaxed)))
        };
        let fresh = fresh.or_else(|| {
            hint::cold_path();
            self.find_under_lock(hash, key)
        });
        if let Some(pinned) = fresh {
            pinned.entry().touch();
            if let Some(item) = pinned.into_item() {
                counters.add(Counter::Hits, 1);
                return Answered::Item(item);
            }
            counters.add(Counter::NullHits, 1);
        } else if self.guards.get().is_some_and(|guards| self.rejects(guards, key, now)) {
            counters.add(Counter::GuardRejections, 1);
        } else {
            return Answered::No;
        }
        // No entry is pinned by now, so a slow callback keeps nothing from being freed.
        if meter.has_alerts() {
            meter.note_absent(&|| self.describe(key.1), caller);
        }
        Answered::Null
    }

    /// For a nested call, and for an entry that an audit has made to look expired.
    #[inline(never)]
    fn find_under_lock(&self, hash: u64, key: View<'_, B, K>) -> Option<Pinned<'_>> {
        if !scope::is_active() {
            return self.find_unsampled(hash, key);
        }
        let trace = scope::trace().filter(|_| !self.core.is_bypassed())?;
        let is_fresh = |freshness| freshness == Freshness::Fresh;
        let (pinned, freshness) = self.find_traced((hash, key), &trace, is_fresh)?;
        (is_fresh(freshness) && !self.core.samples_entry(&pinned)).then_some(pinned)
    }

    #[inline(never)]
    fn rejects(&self, guards: &Guards<B, K>, key: View<'_, B, K>, now: Nanos) -> bool {
        self.is_ruled_out(guards, key, now) && !self.core.is_off() && !self.core.samples()
    }

    /// Whether a guard knows that the key has no row.
    #[inline]
    pub(super) fn is_ruled_out(
        &self,
        guards: &Guards<B, K>,
        key: View<'_, B, K>,
        now: Nanos,
    ) -> bool {
        let Some((scan, expires_at)) = guards.rule_out(key, now) else { return false };
        let is_simple = guards.log.is_quiet_since(scan) && !scope::is_active();
        !self.core.context.is_cut_off()
            && self.core.can_trust_absence(scan)
            && (is_simple || self.holds(guards, key, scan, expires_at))
    }

    /// Checks a guard's "no" against the writes by pattern, and tells an enclosing body of it.
    fn holds(
        &self,
        guards: &Guards<B, K>,
        key: View<'_, B, K>,
        scan: Moment,
        expires_at: Nanos,
    ) -> bool {
        let (log, trace) = (&guards.log, scope::trace());
        let with_call = log.has_calls() || log.was_settling(scan) || trace.is_some();
        let mut own = self.reads_of_null(key, with_call);
        let describe = |other: &K::Stored| {
            let other = (B::shorten(key.0), K::view(other));
            (self.hash(other), self.reads_of_null(other, true))
        };
        let is_missed = log.reaches(&own, scan)
            || log.was_settling(scan)
                && guards.was_settling(key.0, (self.hash(key), &own), describe);
        let holds = !is_missed && !scope::is_in_transaction();
        if let Some(trace) = trace.filter(|_| holds) {
            own.push(self.core.calls.given());
            trace.build_on(
                &self.core.basis(own, None).lasting_until(&self.core.context.tracker, expires_at),
            );
        }
        holds
    }

    #[inline]
    fn reads_of_null(&self, key: View<'_, B, K>, with_call: bool) -> Patterns {
        let mut reads = self.reads(key, None);
        if !self.core.has_reads {
            reads.push(Pattern::of(ANY_TABLE));
        }
        if with_call {
            reads.push(self.call(key));
        }
        reads
    }

    /// The key as an alert shows it.
    pub(super) fn describe(&self, key: K::View<'_>) -> Option<String> {
        self.describe_key.map(|describe| describe(&K::store(key)))
    }

    /// Shows `look` the key's item, if it is not null, and its freshness. Nothing is counted.
    #[inline]
    pub(super) fn inspect<T>(
        &self,
        hash: u64,
        key: View<'_, B, K>,
        look: impl FnOnce(Option<Item<'_>>, Freshness) -> T,
    ) -> Option<T> {
        let (pinned, freshness) = match scope::trace() {
            Some(trace) => self.find_traced((hash, key), &trace, Freshness::is_unexpired)?,
            None => self.find_with_freshness(hash, key)?,
        };
        (freshness != Freshness::Gone).then(|| look(pinned.entry().item(), freshness))
    }

    #[inline]
    pub(super) fn find_with_freshness(
        &self,
        hash: u64,
        key: View<'_, B, K>,
    ) -> Option<(Pinned<'_>, Freshness)> {
        let matches = move |stored: &_| <(B, K)>::matches(key, stored);
        let (reader, clock) = (self.shards.table.reader(), &self.core.meter.clock);
        let pinned = reader.find(hash, matches)?;
        if clock.is_before(clock.now(), pinned.entry().fresh_until.load(Relaxed)) {
            return Some((pinned, Freshness::Fresh));
        }
        drop(pinned);
        self.shards.lock(hash, |shard| {
            let pinned = reader.find(hash, matches)?;
            let freshness = shard.store.freshness(pinned.entry().id(), clock.precise_now());
            Some((pinned, freshness))
        })
    }
}
