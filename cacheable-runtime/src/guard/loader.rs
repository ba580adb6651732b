//! Building a guard from a scan.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::{fmt, mem};

use once_cell::sync::OnceCell;

use super::filter::{Filter, List};
use super::in_force::{NumberBy, Sentry};
use super::{Guard, GuardError};
use crate::method::Method;
use crate::time::{Nanos, nanos};
use crate::types::Key;

/// A guard that is being built. Dropped unfinished, it installs nothing.
#[must_use = "`add` each key that exists, then call `finish`"]
pub struct GuardLoader<K: Key>(pub(crate) Result<Box<dyn Scan<K>>, GuardError>);

/// What [`GuardLoader::finish`] installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GuardReport {
    /// How many keys the scan added.
    pub keys: u64,
    /// A Bloom filter got more keys than `expected_keys`. It hides no row, but stops fewer others.
    pub overfilled: bool,
}

impl<K: Key> GuardLoader<K> {
    /// Records that this key has a row.
    pub fn add(&mut self, key: K::Arg<'_>) {
        if let Ok(scan) = &mut self.0 {
            scan.add(K::view_arg(&key));
        }
    }

    /// Puts the guard in force, in place of the one before it. Call it only if the scan was whole.
    ///
    /// # Errors
    /// If the guard's size, rate or age makes no sense, or a `clear` overtook the scan.
    pub fn finish(self) -> Result<GuardReport, GuardError> {
        self.0?.finish()
    }
}

impl<K: Key> fmt::Debug for GuardLoader<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GuardLoader").finish_non_exhaustive()
    }
}

pub(crate) trait Scan<K: Key>: Send + Sync {
    fn add(&mut self, key: K::View<'_>);
    fn finish(&mut self) -> Result<GuardReport, GuardError>;
}

pub(super) struct Build<B: Key, K: Key> {
    pub method: Arc<Method<B, K>>,
    pub sentry: Arc<Sentry<B, K>>,
    pub samples: Vec<K::Stored>,
    list: Option<List>,
    keys: u64,
}

impl<B: Key, K: Key> Method<B, K> {
    pub fn start_scan(
        self: &Arc<Self>,
        bound: B::View<'_>,
        guard: Guard<K>,
    ) -> Result<Box<dyn Scan<K>>, GuardError> {
        let (filter, list) = Filter::new(guard.shape)?;
        let mut build = self.start_build(bound, &guard, filter, 0, nanos(guard.max_age));
        build.list = list;
        Ok(Box::new(build))
    }

    /// From here on, writes admit their keys to the new guard as well.
    pub(super) fn start_build(
        self: &Arc<Self>,
        bound: B::View<'_>,
        guard: &Guard<K>,
        filter: Filter,
        age: Nanos,
        life: Nanos,
    ) -> Build<B, K> {
        let now = self.core.context.clock.now();
        let sentry = Arc::new(Sentry {
            bound: B::store(bound),
            bound_hash: self.hasher.hash_one(bound),
            filter,
            number: self.numbering(guard).map(|number| Box::new(NumberBy::<K>(number)) as _),
            samples: OnceCell::new(),
            age_at_start: age,
            started_at: now,
            expires_at: now.saturating_add(life),
        });
        self.locked(|state| {
            // A write in doubt may commit after the scan has passed its row.
            let Some(in_doubt) = state.holds.keys_in_doubt(now) else { return };
            in_doubt.for_each(|(hash, key)| sentry.admit(hash, <(B, K)>::view(key)));
            state.guard_builds.0.push(Arc::clone(&sentry));
        });
        Build { method: Arc::clone(self), sentry, samples: Vec::new(), list: None, keys: 0 }
    }

    /// A guard that other nodes may adopt cannot use this process's random hash.
    pub(super) fn numbering(&self, guard: &Guard<K>) -> Option<fn(K::View<'_>) -> u64> {
        #[cfg(feature = "redis")]
        if self.tier.is_some() && guard.number.is_none() {
            return Some(|key| crate::remote::stable_hash(key));
        }
        guard.number
    }
}

impl<B: Key, K: Key> Scan<K> for Build<B, K> {
    fn add(&mut self, key: K::View<'_>) {
        let hash = self.method.hasher.hash_one((B::view(&self.sentry.bound), key));
        let number = self.sentry.number_of(hash, key);
        match &mut self.list {
            Some(list) => list.insert(number),
            None => self.sentry.filter.admit(number),
        }
        self.keys += 1;
        if self.keys.is_power_of_two() && self.method.tier.is_some() {
            self.samples.push(K::store(key));
        }
    }

    fn finish(&mut self) -> Result<GuardReport, GuardError> {
        let Self { method, sentry, .. } = self;
        let now = method.core.context.clock.now();
        if now >= sentry.expires_at {
            return Err(GuardError::TooOld);
        }
        if let Some(list) = self.list.take() {
            sentry.filter.freeze(list);
        }
        let _ = sentry.samples.set(mem::take(&mut self.samples));
        method.locked(|state| {
            if !state.guard_builds.0.iter().any(|build| Arc::ptr_eq(build, sentry)) {
                return Err(GuardError::Outdated);
            }
            if !method.core.context.disabled {
                state.install_guard(sentry, now);
            }
            Ok(())
        })?;
        drop(method.take_removed());
        Ok(GuardReport { keys: self.keys, overfilled: sentry.filter.is_overfilled() })
    }
}

impl<B: Key, K: Key> Drop for Build<B, K> {
    fn drop(&mut self) {
        let is_other = |build: &Arc<_>| !Arc::ptr_eq(build, &self.sentry);
        self.method.locked(|state| state.guard_builds.0.retain(is_other));
    }
}
