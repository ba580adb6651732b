//! A guard as plain data, for another process.
//!
//! That process may be another build, in which keys hash differently or a Bloom filter sets other
//! bits. Its guard would then hide real rows, so an image carries samples of both to check.

use std::sync::Arc;

use super::filter::{Filter, FilterImage};
use super::loader::Build;
use super::{Guard, GuardError, Guards, Missed, Scan};
use crate::dependency::{Doubt, Watcher};
use crate::pattern::Pattern;
use crate::time::{Nanos, nanos};
use crate::types::Key;

/// Some of the scanned keys with their numbers, and the filter.
pub(crate) type Image<K> = (Vec<(<K as crate::types::key::Storable>::Stored, u64)>, FilterImage);

/// Another node's guard, which this node's writes already reach, but which is not yet in force.
pub(crate) struct Adoption<B: Key, K: Key>(Build<B, K>);

impl<B: Key, K: Key> Adoption<B, K> {
    pub fn admit(&self, writes: &[Pattern]) {
        writes.iter().for_each(|write| self.0.guards.log.note(write, 0, Doubt::default()));
    }

    /// Takes the writes that were settling when its scan began.
    pub fn admit_settling(&self, writes: &[Pattern]) {
        self.0.guards.log.adopt_settling(writes, self.0.set.scan);
    }

    pub fn finish(mut self) -> Result<(), GuardError> {
        self.0.finish().map(drop)
    }
}

impl<B: Key, K: Key> Guards<B, K> {
    /// The guard that is in force, the writes that its filter lacks, its age and its life left.
    pub fn image(&self, bound: &B::Stored) -> Option<(Image<K>, Missed, Nanos, Nanos)> {
        let set = self.in_force(B::view(bound))?;
        let now = self.clock.now();
        let left = set.expires_at.checked_sub(now).filter(|left| *left > 0)?;
        let samples = set.samples.get()?.iter().map(K::view);
        let samples = samples.map(|key| (K::store(key), set.number_of(key))).collect();
        let age = now.saturating_sub(set.scan.time).saturating_add(set.age_at_start);
        Some(((samples, set.filter.image()), self.log.since(set.scan), age, left))
    }

    /// `None` if this build would not read the filter as it was written.
    pub fn start_adoption(
        self: Arc<Self>,
        (bound, tenant): (B::Stored, Option<u32>),
        guard: Guard<K>,
        (samples, filter): Image<K>,
        age: Nanos,
        left: Nanos,
    ) -> Option<Adoption<B, K>> {
        let filter = Filter::from_image(filter, guard.shape)?;
        let life = left.min(nanos(guard.max_age).saturating_sub(age));
        let mut build =
            self.start_build((B::view(&bound), tenant), &guard, filter, age.max(1), life);
        if samples.iter().any(|(key, theirs)| build.set.number_of(K::view(key)) != *theirs) {
            return None;
        }
        build.samples = samples.into_iter().map(|(key, _)| key).collect();
        Some(Adoption(build))
    }
}
