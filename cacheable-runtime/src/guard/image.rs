//! A guard as plain data, for another process.
//!
//! That process may be another build, in which keys hash differently or a Bloom filter sets other
//! bits. Its guard would then hide real rows, so an image carries samples of both to check.

use std::sync::Arc;

use super::filter::{Filter, FilterImage};
use super::loader::Build;
use super::{Guard, GuardError, Scan};
use crate::method::{Method, View};
use crate::time::{Nanos, nanos};
use crate::types::Key;

/// Some of the scanned keys with their numbers, and the filter.
pub(crate) type Image<K> = (Vec<(<K as crate::types::key::Storable>::Stored, u64)>, FilterImage);

/// Another node's guard, which already hears of this node's writes but is not yet in force.
pub(crate) struct Adoption<B: Key, K: Key>(Build<B, K>);

impl<B: Key, K: Key> Adoption<B, K> {
    pub fn admit(&self, key: View<'_, B, K>) {
        self.0.sentry.admit(self.0.method.hash(key), key);
    }

    pub fn finish(mut self) -> Result<(), GuardError> {
        self.0.finish().map(drop)
    }
}

impl<B: Key, K: Key> Method<B, K> {
    /// The guard that is in force, with its age and its life left.
    pub fn guard_image(&self, bound: &B::Stored) -> Option<(Image<K>, Nanos, Nanos)> {
        let sentry = self.locked(|state| {
            let guards = state.store.entries.table.attachment()?;
            guards.of(&self.hasher, B::view(bound)).cloned()
        })?;
        let (now, number) = (self.core.context.clock.now(), sentry.number.as_ref()?);
        let left = sentry.expires_at.checked_sub(now).filter(|left| *left > 0)?;
        let samples = sentry.samples.get()?.iter().map(K::view);
        let samples = samples.map(|key| (K::store(key), number.of(key))).collect();
        let age = now.saturating_sub(sentry.started_at).saturating_add(sentry.age_at_start);
        Some(((samples, sentry.filter.image()), age, left))
    }

    /// `None` if this build would not read the filter as it was written.
    pub fn start_adoption(
        self: &Arc<Self>,
        bound: B::Stored,
        guard: Guard<K>,
        (samples, filter): Image<K>,
        age: Nanos,
        left: Nanos,
    ) -> Option<Adoption<B, K>> {
        let number = self.numbering(&guard)?;
        if samples.iter().any(|(key, theirs)| number(K::view(key)) != *theirs) {
            return None;
        }
        let filter = Filter::from_image(filter, guard.shape)?;
        let life = left.min(nanos(guard.max_age).saturating_sub(age));
        let mut build = self.start_build(B::view(&bound), &guard, filter, age, life);
        build.samples = samples.into_iter().map(|(key, _)| key).collect();
        Some(Adoption(build))
    }
}
