//! A method's guards, finished and unfinished, and how writes reach them.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::RandomState;
use once_cell::sync::OnceCell;

use super::filter::Filter;
use crate::cache::Context;
use crate::method::{State, View};
use crate::monitor::Stats;
use crate::time::Nanos;
use crate::types::Key;

/// A filter, and the bound key parts that it speaks for.
pub(super) struct Sentry<B: Key, K: Key> {
    pub bound: B::Stored,
    pub bound_hash: u64,
    pub filter: Filter,
    pub number: Option<Box<dyn Numbering<K>>>,
    /// Some of the scanned keys, by which another node can tell whether it numbers keys alike.
    pub samples: OnceCell<Vec<K::Stored>>,
    /// Not zero for a guard that was adopted from another node.
    pub age_at_start: Nanos,
    pub started_at: Nanos,
    pub expires_at: Nanos,
}

/// Hides a `fn(K::View<'_>)`, which as a field would keep a method's future from being `Send` when
/// its key has a lifetime, as `Cow<'static, str>` does.
pub(super) trait Numbering<K: Key>: Send + Sync {
    fn of(&self, key: K::View<'_>) -> u64;
}

pub(super) struct NumberBy<K: Key>(pub fn(K::View<'_>) -> u64);

impl<K: Key> Numbering<K> for NumberBy<K> {
    fn of(&self, key: K::View<'_>) -> u64 {
        self.0(key)
    }
}

impl<B: Key, K: Key> Sentry<B, K> {
    #[inline]
    pub fn number_of(&self, hash: u64, key: K::View<'_>) -> u64 {
        self.number.as_ref().map_or(hash, |number| number.of(key))
    }

    #[inline]
    fn is_in_force(&self, now: Nanos, context: &Context) -> bool {
        now < self.expires_at && !context.is_cut_off()
    }

    /// Whether its scan began after the other's.
    fn is_later_than(&self, other: &Self) -> bool {
        self.started_at.saturating_add(other.age_at_start)
            > other.started_at.saturating_add(self.age_at_start)
    }

    pub fn admit(&self, hash: u64, (bound, key): View<'_, B, K>) {
        if B::matches(bound, &self.bound) {
            self.filter.admit(self.number_of(hash, key));
        }
    }
}

/// The finished guards, sorted by `bound_hash`. Readers see the whole list or its replacement.
pub(crate) struct Guards<B: Key, K: Key>(Vec<Arc<Sentry<B, K>>>);

impl<B: Key, K: Key> Guards<B, K> {
    #[inline]
    pub(super) fn of(
        &self,
        hasher: &RandomState,
        bound: B::View<'_>,
    ) -> Option<&Arc<Sentry<B, K>>> {
        let candidates = match &self.0[..] {
            only @ [_] => only,
            all => {
                let hash = hasher.hash_one(bound);
                let rest = &all[all.partition_point(|sentry| sentry.bound_hash < hash)..];
                &rest[..rest.partition_point(|sentry| sentry.bound_hash == hash)]
            }
        };
        candidates.iter().find(|sentry| B::matches(bound, &sentry.bound))
    }

    /// Whether a guard knows that the key has no row.
    #[inline]
    pub fn rule_out(
        &self,
        hasher: &RandomState,
        hash: u64,
        (bound, key): View<'_, B, K>,
        now: Nanos,
        context: &Context,
    ) -> bool {
        self.of(hasher, bound).is_some_and(|sentry| {
            !sentry.filter.contains(sentry.number_of(hash, key)) && sentry.is_in_force(now, context)
        })
    }

    pub fn report(&self, context: &Context, stats: &mut Stats) {
        let now = context.clock.now();
        for sentry in self.0.iter().filter(|sentry| sentry.is_in_force(now, context)) {
            stats.guards += 1;
            stats.overfilled_guards += u64::from(sentry.filter.is_overfilled());
        }
    }
}

/// The guards whose scans are running. Each scan holds a reference too, so removal drops nothing.
pub(crate) struct Builds<B: Key, K: Key>(pub(super) Vec<Arc<Sentry<B, K>>>);

impl<B: Key, K: Key> Default for Builds<B, K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<B: Key, K: Key> State<B, K> {
    /// Lets a key through every guard, including those that are being built.
    #[inline]
    pub fn admit(&self, hasher: &RandomState, hash: u64, key: View<'_, B, K>) {
        let guards = self.store.entries.table.attachment();
        let finished = guards.and_then(|guards| guards.of(hasher, key.0));
        for sentry in finished.into_iter().chain(&self.guard_builds.0) {
            sentry.admit(hash, key);
        }
    }

    /// Removes the guards of some bound key parts, or of all, and voids their running scans.
    pub fn open_guards(&mut self, bound: Option<B::View<'_>>) {
        let is_other = |sentry: &Arc<Sentry<B, K>>| {
            bound.is_some_and(|bound| !B::matches(bound, &sentry.bound))
        };
        self.guard_builds.0.retain(is_other);
        self.publish_guards(is_other, None);
    }

    pub(super) fn install_guard(&mut self, new: &Arc<Sentry<B, K>>, now: Nanos) {
        let is_same = |sentry: &Sentry<B, K>| B::matches(B::view(&new.bound), &sentry.bound);
        let old = self.store.entries.table.attachment().into_iter().flat_map(|guards| &guards.0);
        // Of two scans that overlap, the later one has seen more.
        if !old.into_iter().any(|old| is_same(old) && old.is_later_than(new)) {
            self.publish_guards(|old| now < old.expires_at && !is_same(old), Some(new));
        }
    }

    fn publish_guards(
        &mut self,
        keep: impl Fn(&Arc<Sentry<B, K>>) -> bool,
        new: Option<&Arc<Sentry<B, K>>>,
    ) {
        let table = &mut self.store.entries.table;
        let old = table.attachment().into_iter().flat_map(|guards| &guards.0);
        let mut sentries: Vec<_> = old.filter(|sentry| keep(sentry)).chain(new).cloned().collect();
        sentries.sort_by_key(|sentry| sentry.bound_hash);
        table.attach((!sentries.is_empty()).then_some(Guards(sentries)));
    }
}
