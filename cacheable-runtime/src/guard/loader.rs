//! Building a guard from a scan.

use std::sync::{Arc, OnceLock};
use std::{fmt, mem};

use super::filter::{Filter, List};
use super::key_set::{KeySet, numbering};
use super::{Guard, GuardError, Guards};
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
    pub guards: Arc<Guards<B, K>>,
    pub bound: B::Stored,
    pub set: Arc<KeySet<K>>,
    pub samples: Vec<K::Stored>,
    list: Option<List>,
    keys: u64,
    is_installed: bool,
}

impl<B: Key, K: Key> Guards<B, K> {
    pub fn start_scan(
        self: Arc<Self>,
        bound: B::View<'_>,
        tenant: Option<u32>,
        guard: Guard<K>,
    ) -> Result<Box<dyn Scan<K>>, GuardError> {
        let (filter, list) = Filter::new(guard.shape)?;
        let mut build = self.start_build((bound, tenant), &guard, filter, 0, nanos(guard.max_age));
        build.list = list;
        Ok(Box::new(build))
    }

    pub(super) fn start_build(
        self: Arc<Self>,
        (bound, tenant): (B::View<'_>, Option<u32>),
        guard: &Guard<K>,
        filter: Filter,
        age: Nanos,
        life: Nanos,
    ) -> Build<B, K> {
        let scan = self.log.start_scan(life, age > 0);
        let set = Arc::new(KeySet {
            filter,
            numbering: guard.number.map(numbering),
            seed: self.seed,
            tenant,
            samples: OnceLock::new(),
            some_key: OnceLock::new(),
            age_at_start: age,
            scan,
            expires_at: scan.time.saturating_add(life),
        });
        let (bound, samples) = (B::store(bound), Vec::new());
        let build =
            Build { guards: self, bound, set, samples, list: None, keys: 0, is_installed: false };
        build.guards.start_building(B::view(&build.bound), &build.set);
        build
    }
}

impl<B: Key, K: Key> Scan<K> for Build<B, K> {
    fn add(&mut self, key: K::View<'_>) {
        let number = self.set.number_of(key);
        match &mut self.list {
            Some(list) => list.insert(number),
            None => self.set.filter.admit(number),
        }
        self.keys += 1;
        if self.keys.is_power_of_two() {
            self.samples.push(K::store(key));
        }
    }

    fn finish(&mut self) -> Result<GuardReport, GuardError> {
        if self.guards.clock.now() >= self.set.expires_at {
            return Err(GuardError::TooOld);
        }
        if let Some(list) = self.list.take() {
            self.set.filter.freeze(list);
        }
        let _ = self.set.samples.set(mem::take(&mut self.samples));
        self.guards.install(B::view(&self.bound), &self.set)?;
        self.is_installed = true;
        Ok(GuardReport { keys: self.keys, overfilled: self.set.filter.is_overfilled() })
    }
}

impl<B: Key, K: Key> Drop for Build<B, K> {
    fn drop(&mut self) {
        if !self.is_installed {
            self.guards.stop_building(B::view(&self.bound), &self.set);
        }
    }
}
