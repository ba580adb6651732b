//! One cached method within one `Cache`: its state, and the one lock that misses and writes take.

mod hit;
mod options;

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;

use foldhash::quality::RandomState;
pub(crate) use hit::Found;
pub(crate) use options::LoadOptions;
pub use options::{DescribeKey, Options, Setup, size};

use crate::cache::Context;
use crate::flight::Flights;
use crate::guard::{Builds, Guards};
use crate::lockfree::{self, Garbage, ItemType, Reader, Readers};
use crate::monitor::{Counter, Stats, Watch};
use crate::store::Store;
use crate::sync::{Mutex, lock_backing_off};
use crate::tier::Tier;
use crate::time::Nanos;
use crate::types::Key;
use crate::write::{Holds, Preloads, Target, Write};

/// A whole key has the parts `B` that are bound when a handle is made, and the parts `K` that
/// callers pass.
pub(crate) type Stored<B, K> = <(B, K) as crate::types::key::Storable>::Stored;
pub(crate) type View<'a, B, K> = <(B, K) as Key>::View<'a>;

pub(crate) struct Method<B: Key, K: Key> {
    pub reader: Reader<Stored<B, K>, Guards<B, K>>,
    pub hasher: RandomState,
    pub core: Core,
    pub tier: Option<Arc<dyn Tier<B, K>>>,
    describe_key: Option<DescribeKey<K>>,
    state: OwnCacheLines<Mutex<State<B, K>>>,
}

/// Keeps what misses write, the method's reference count included, away from what hits read.
#[repr(align(128))]
struct OwnCacheLines<T>(T);

pub(crate) struct State<B: Key, K: Key> {
    pub store: Store<Stored<B, K>, Guards<B, K>>,
    pub flights: Flights<Stored<B, K>>,
    pub holds: Holds<Stored<B, K>>,
    pub preloads: Preloads,
    pub guard_builds: Builds<B, K>,
    /// The hashes of the keys that `defer` has a job for, and until when each job stands for its key.
    pub deferred: HashMap<u64, Nanos>,
}

/// The part of a method that does not depend on its types.
pub(crate) struct Core {
    pub name: String,
    pub context: Context,
    pub watch: Option<Box<Watch>>,
    #[cfg(feature = "metrics")]
    pub exporter: Box<crate::monitor::Exporter>,
    /// Whether the last load took long enough to be worth reading the precise clock for.
    pub loads_are_slow: AtomicBool,
    readers: Arc<Readers>,
}

impl Core {
    #[inline]
    pub fn count(&self, counter: Counter) {
        self.add(counter, 1);
    }

    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.readers.lane().counters.add(counter, amount);
    }

    /// Tells the watch, if there is one, of a miss that was not answered with null.
    #[inline]
    pub fn note_miss(&self) {
        if let Some(watch) = &self.watch
            && let Some(weight) = watch.sample()
        {
            watch.record(self, weight, None, None);
        }
    }

    /// The figures that can be had without the method's lock.
    pub fn counted(&self) -> Stats {
        let mut stats = Stats::default();
        self.readers.lanes().for_each(|(_, lane)| stats.add(&lane.counters));
        stats
    }
}

/// A method as its `Cache` sees it.
pub(crate) trait AnyMethod: Send + Sync {
    fn core(&self) -> &Core;
    fn stats(&self) -> Stats;
    fn clearing(self: Arc<Self>) -> Box<dyn Write>;
}

impl<B: Key, K: Key> Method<B, K> {
    pub fn new(setup: Setup<B, K>, item_type: ItemType, context: &Context) -> Arc<Self> {
        let (reader, writer) = lockfree::table(item_type);
        Arc::new_cyclic(|this| Self {
            tier: setup.sharing.as_ref().and_then(|sharing| {
                (sharing.attach)(sharing, this.clone(), context, &setup.name, setup.bounds.nulls)
            }),
            core: Core {
                #[cfg(feature = "metrics")]
                exporter: Box::new(crate::monitor::Exporter::new(&setup.name)),
                name: setup.name,
                context: context.clone(),
                watch: context.alerts.clone().map(|alerts| Box::new(Watch::new(alerts))),
                loads_are_slow: AtomicBool::new(true),
                readers: reader.readers().clone(),
            },
            reader,
            describe_key: setup.describe_key,
            hasher: RandomState::default(),
            state: OwnCacheLines(Mutex::new(State {
                store: Store::new(writer, setup.bounds),
                flights: Flights::default(),
                holds: Holds::default(),
                preloads: Preloads::default(),
                guard_builds: Builds::default(),
                deferred: HashMap::new(),
            })),
        })
    }

    #[inline(always)]
    pub fn hash(&self, key: View<'_, B, K>) -> u64 {
        self.hasher.hash_one(key)
    }

    /// Runs `change` under the lock, then drops what it removed.
    ///
    /// `change` must not clone or drop a user's key or value: it returns them instead.
    #[inline(always)]
    pub fn locked<R>(&self, change: impl FnOnce(&mut State<B, K>) -> R) -> R {
        let mut state = lock_backing_off(&self.state.0);
        let result = change(&mut state);
        // Whoever clears the method drops its entries, so that no other caller is stalled by them.
        if state.store.entries.table.is_worth_collecting() && !state.holds.is_clearing() {
            let _garbage = state.store.entries.table.collect(false);
            drop(state);
        }
        result
    }

    /// Takes everything that has been removed, allowing reads that are under way a moment to end.
    #[must_use]
    pub fn take_removed(&self) -> Vec<Garbage<Stored<B, K>, Guards<B, K>>> {
        let mut garbage = Vec::new();
        for _ in 0..16 {
            let is_all = self.locked(|State { store, .. }| {
                garbage.push(store.entries.table.collect(true));
                !store.entries.table.has_unlinked()
            });
            if is_all {
                break;
            }
            thread::yield_now();
        }
        garbage
    }
}

impl<B: Key, K: Key> AnyMethod for Method<B, K> {
    fn core(&self) -> &Core {
        &self.core
    }

    fn stats(&self) -> Stats {
        let now = self.core.context.clock.now();
        while self.locked(|state| state.store.sweep(now)) {}
        drop(self.take_removed());
        let mut stats = self.core.counted();
        self.locked(|State { store, .. }| {
            (stats.entries, stats.null_entries) = (store.totals.values, store.totals.nulls);
            (stats.evictions, stats.expirations) = (store.evictions, store.expirations);
            if let Some(guards) = store.entries.table.attachment() {
                guards.report(&self.core.context, &mut stats);
            }
        });
        stats
    }

    fn clearing(self: Arc<Self>) -> Box<dyn Write> {
        self.write(Target::All, 0)
    }
}
