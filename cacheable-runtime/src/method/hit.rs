//! The calls that are answered without a lock: hits, and keys that a guard rules out.

use super::{Method, Stored, View};
use crate::guard::Guards;
use crate::lockfree::{Item, Visit};
use crate::monitor::{Counter, Describe};
use crate::store::Standing;
use crate::time::Nanos;
use crate::types::{AnyValue, Key, copy_of};

pub(crate) enum Found<T> {
    Item(T),
    Null,
    Nothing,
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
    ) -> Found<T> {
        self.reader.read(
            #[inline(always)]
            |visit| match self.find(&visit, hash, key, now, caller) {
                Found::Item(item) => Found::Item(take(item)),
                Found::Null => Found::Null,
                Found::Nothing => Found::Nothing,
            },
        )
    }

    // Copying this into every method would only slow a debug build down.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn find<'a>(
        &self,
        visit: &Visit<'a, Stored<B, K>, Guards<B, K>>,
        hash: u64,
        key: View<'_, B, K>,
        now: Nanos,
        caller: Describe<'_>,
    ) -> Found<Item<'a>> {
        let counters = &visit.lane.counters;
        if let Some(entry) = visit.find(hash, move |stored| <(B, K)>::matches(key, stored))
            && entry.is_fresh(now)
        {
            entry.touch();
            if let Some(item) = entry.item() {
                counters.add(Counter::Hits, 1);
                return Found::Item(item);
            }
            counters.add(Counter::NullHits, 1);
        } else if visit.attachment().is_some_and(|guards| self.is_ruled_out(guards, hash, key, now))
        {
            counters.add(Counter::GuardRejections, 1);
        } else {
            return Found::Nothing;
        }
        if self.core.watch.is_some() {
            self.note_absent(Some(key.1), caller);
        }
        Found::Null
    }

    #[inline(never)]
    fn is_ruled_out(
        &self,
        guards: &Guards<B, K>,
        hash: u64,
        key: View<'_, B, K>,
        now: Nanos,
    ) -> bool {
        guards.rule_out(&self.hasher, hash, key, now, &self.core.context)
    }

    /// Tells the watch, if there is one, of a call that was answered with null.
    #[inline(never)]
    pub fn note_absent(&self, key: Option<K::View<'_>>, caller: Describe<'_>) {
        let Some(watch) = &self.core.watch else { return };
        if let Some(weight) = watch.sample() {
            let key = key.zip(self.describe_key).filter(|_| watch.shows_keys());
            let key = key.map(|(key, describe)| describe(&K::store(key)));
            watch.record(&self.core, weight, key, caller());
        }
    }

    /// Shows `look` the key's item, if it is not null, and its standing. Nothing is counted.
    #[inline]
    pub fn inspect<T>(
        &self,
        hash: u64,
        key: View<'_, B, K>,
        look: impl FnOnce(Option<Item<'_>>, Standing) -> T,
    ) -> Option<T> {
        let matches = |stored: &_| <(B, K)>::matches(key, stored);
        self.reader.read(|visit| {
            let entry = visit.find(hash, matches)?;
            let now = self.core.context.clock.now();
            if entry.is_fresh(now) {
                return Some(look(entry.item(), Standing::Fresh));
            }
            let (entry, standing) = self.locked(|state| {
                let entry = visit.find(hash, matches)?;
                let standing = state.store.standing(entry.id(), now);
                Some((entry, standing))
            })?;
            (standing != Standing::Gone).then(|| look(entry.item(), standing))
        })
    }

    /// A copy of the key's value, whatever its standing.
    pub fn copy(&self, hash: u64, key: View<'_, B, K>) -> Option<(AnyValue, Standing)> {
        self.inspect(hash, key, |item, standing| (copy_of(item.map(Item::as_any)), standing))
    }
}
