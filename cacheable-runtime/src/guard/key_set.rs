//! One guard: the keys that a scan found, and those written since it began.

use std::sync::OnceLock;

use super::Moment;
use super::filter::Filter;
use crate::pattern::{Patterns, loose_hash};
use crate::time::Nanos;
use crate::types::Key;

pub(super) struct KeySet<K: Key> {
    pub filter: Filter,
    /// Turns a key into the number that the filter holds, where that is not its loose hash.
    pub numbering: Option<Box<dyn Numbering<K>>>,
    pub seed: u64,
    pub tenant: Option<u32>,
    /// Some of the scanned keys, by which another node can tell whether it numbers keys alike.
    pub samples: OnceLock<Vec<K::Stored>>,
    /// The hash and the reads of its first key, or else of the first that it has ruled out.
    pub some_key: OnceLock<(u64, Patterns)>,
    /// Not zero for a guard that was adopted from another node.
    pub age_at_start: Nanos,
    pub scan: Moment,
    pub expires_at: Nanos,
}

/// Hides a `fn(K::View<'_>)`, which as a field would keep a method's future from being `Send` when
/// its key has a lifetime, as `Cow<'static, str>` does.
pub(super) trait Numbering<K: Key>: Send + Sync {
    fn function(&self) -> fn(K::View<'_>) -> u64;
}

pub(super) fn numbering<K: Key>(function: fn(K::View<'_>) -> u64) -> Box<dyn Numbering<K>> {
    struct By<K: Key>(fn(K::View<'_>) -> u64);

    impl<K: Key> Numbering<K> for By<K> {
        fn function(&self) -> fn(K::View<'_>) -> u64 {
            self.0
        }
    }

    Box::new(By(function))
}

impl<K: Key> KeySet<K> {
    #[inline]
    pub fn number_of(&self, key: K::View<'_>) -> u64 {
        self.numbering.as_ref().map_or_else(|| loose_hash(self.seed, key), |it| it.function()(key))
    }

    #[inline]
    pub fn contains(&self, key: K::View<'_>) -> bool {
        self.filter.contains(self.number_of(key))
    }

    pub fn admit(&self, key: K::View<'_>) {
        self.filter.admit(self.number_of(key));
    }

    /// Whether its scan began after the other's.
    pub fn is_later_than(&self, other: &Self) -> bool {
        self.scan.time.saturating_add(other.age_at_start)
            > other.scan.time.saturating_add(self.age_at_start)
    }
}
