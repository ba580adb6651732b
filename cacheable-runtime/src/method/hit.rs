//! The calls that are answered without a lock: hits, and keys that a guard rules out.

use super::{Method, View};
use crate::guard::Guards;
use crate::monitor::{Counter, Describe};
use crate::store::Standing;
use crate::types::{Key, Value};

#[doc(hidden)]
pub enum Lookup<V> {
    Answered(V),
    Missed { hash: u64 },
}

impl<B: Key, K: Key, V: Value> Method<B, K, V> {
    #[inline(always)]
    pub fn lookup(&self, key: View<'_, B, K>, caller: impl Fn() -> Option<String>) -> Lookup<V> {
        let hash = self.hash(key);
        self.reader.read(
            #[inline(always)]
            |visit| {
                let counters = &visit.lane.counters;
                if let Some(entry) = visit.find(hash, |stored| <(B, K)>::matches(key, stored))
                    && entry.is_fresh(self.core.context.clock.now())
                {
                    entry.touch();
                    if entry.value.item().is_some() {
                        counters.add(Counter::Hits, 1);
                        return Lookup::Answered(entry.value.clone());
                    }
                    counters.add(Counter::NullHits, 1);
                } else if visit
                    .attachment()
                    .is_some_and(|guards| self.is_ruled_out(guards, hash, key))
                {
                    counters.add(Counter::GuardRejections, 1);
                } else {
                    return Lookup::Missed { hash };
                }
                if self.core.watch.is_some() {
                    self.note_absent(Some(key.1), &caller);
                }
                Lookup::Answered(V::null())
            },
        )
    }

    #[inline(never)]
    fn is_ruled_out(&self, guards: &Guards<B, K>, hash: u64, key: View<'_, B, K>) -> bool {
        guards.rule_out(&self.hasher, hash, key, &self.core.context)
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

    /// A copy of the key's value and its standing, whatever its age. Nothing is counted.
    pub fn inspect(&self, hash: u64, key: View<'_, B, K>) -> Option<(V, Standing)> {
        let matches = |stored: &_| <(B, K)>::matches(key, stored);
        let now = self.core.context.clock.now();
        self.reader.read(|visit| {
            let entry = visit.find(hash, matches)?;
            if entry.is_fresh(now) {
                return Some((entry.value.clone(), Standing::Fresh));
            }
            let (entry, standing) = self.locked(|state| {
                let entry = visit.find(hash, matches)?;
                Some((entry, state.store.standing(entry.id(), now)))
            })?;
            (standing != Standing::Gone).then(|| (entry.value.clone(), standing))
        })
    }
}
