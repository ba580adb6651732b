//! The calls that are answered without a lock: hits, and keys that a guard rules out.

use std::sync::atomic::Ordering::Relaxed;

use super::Method;
use crate::shard::Freshness;
use crate::stats::{Counter, Describe};
use crate::table::{Item, PinnedItem};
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
        if let Some(pinned) = reader.find(hash, move |stored| <(B, K)>::matches(key, stored))
            && meter.clock.is_before(now, pinned.entry().fresh_until.load(Relaxed))
        {
            pinned.entry().touch();
            if let Some(item) = pinned.into_item() {
                counters.add(Counter::Hits, 1);
                return Answered::Item(item);
            }
            counters.add(Counter::NullHits, 1);
        } else if self.guards.get().is_some_and(|guards| guards.rule_out(hash, key, now))
            && !self.core.context.is_cut_off()
        {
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
        let matches = move |stored: &_| <(B, K)>::matches(key, stored);
        let (reader, clock) = (self.shards.table.reader(), &self.core.meter.clock);
        let (mut pinned, mut freshness) = (reader.find(hash, matches)?, Freshness::Fresh);
        if !clock.is_before(clock.now(), pinned.entry().fresh_until.load(Relaxed)) {
            drop(pinned);
            (pinned, freshness) = self.shards.lock(hash, |shard| {
                let pinned = reader.find(hash, matches)?;
                let freshness = shard.store.freshness(pinned.entry().id(), clock.precise_now());
                Some((pinned, freshness))
            })?;
        }
        (freshness != Freshness::Gone).then(|| look(pinned.entry().item(), freshness))
    }
}
