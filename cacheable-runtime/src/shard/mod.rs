//! One method's entries and running loads, split by the keys' hashes so that threads seldom meet.
//!
//! Each shard is plain state under one lock. Hits do not take it: they read the table directly.

mod capacity;
mod caps;
mod flight;
mod policy;
pub(crate) mod step;
mod store;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

pub(crate) use capacity::{Bounds, Shortfall};
use capacity::{Capacity, Room};
use caps::Caps;
pub(crate) use flight::{
    Candidate, Exit, Failure, FlightId, Flights, Join, Leader, LoaderId, Outcome, Shared,
    SharedError, Turn, WaitQueue, Waiter,
};
pub(crate) use store::{
    Admission, Aging, Freshness, Insertion, Lifetime, Provenance, Retention, Store,
};
use store::{Ledger, Links};

use crate::dependency::{Dependent, Tracker};
use crate::reclaim::Readers;
use crate::stats::Counters;
use crate::table::{ItemType, ShardGuard, Table};
use crate::time::Nanos;

pub(crate) struct Shards<K> {
    pub table: Table<K, State<K>, Counters>,
    capacity: Box<Capacity>,
    tracker: Arc<Tracker>,
    method: Weak<dyn Dependent>,
    diverts_hits: bool,
}

/// In the order in which a miss uses it, so that it touches few cache lines.
#[repr(C)]
pub(crate) struct State<K> {
    flights: Flights<K>,
    ledger: Ledger,
    caps: Caps,
    deferred: HashMap<u64, Nanos>,
}

/// A shard whose lock is held.
pub(crate) struct Shard<'a, K> {
    pub store: Store<'a>,
    pub flights: &'a mut Flights<K>,
    pub caps: &'a mut Caps,
    /// The hashes of the keys that `defer` has a job for, and until when no other is to be queued.
    pub deferred: &'a mut HashMap<u64, Nanos>,
}

impl<K: Send + 'static> Shards<K> {
    pub fn new(
        bounds: Bounds,
        item_type: ItemType,
        readers: Arc<Readers<Counters>>,
        tracker: Arc<Tracker>,
        method: Weak<dyn Dependent>,
    ) -> Self {
        let capacity = Box::new(Capacity::new(bounds));
        Self {
            table: Table::new(capacity.shards, item_type, readers),
            capacity,
            tracker,
            method,
            diverts_hits: false,
        }
    }

    /// Has every entry look expired to those who take no lock.
    pub fn diverting_hits(mut self, diverts_hits: bool) -> Self {
        self.diverts_hits = diverts_hits;
        self
    }

    pub fn count(&self) -> usize {
        self.table.shards()
    }

    /// The numbers of the shards that may hold anything.
    pub fn in_use(&self) -> impl Iterator<Item = usize> {
        (0..self.count()).filter(|&shard| self.table.is_in_use(shard))
    }

    /// Runs `change` under the lock of the shard of `hash`, then drops what it removed.
    ///
    /// `change` must not clone or drop a user's key or value: it returns them instead.
    #[inline(always)]
    pub fn lock<R>(&self, hash: u64, change: impl FnOnce(&mut Shard<'_, K>) -> R) -> R {
        self.lock_number(self.table.shard_of(hash), change)
    }

    #[inline(always)]
    pub fn lock_number<R>(&self, shard: usize, change: impl FnOnce(&mut Shard<'_, K>) -> R) -> R {
        let mut guard = self.guard(shard);
        let result = change(&mut self.open(&mut guard));
        guard.unlock();
        result
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn guard(&self, shard: usize) -> ShardGuard<'_, State<K>, Counters> {
        self.table.lock(shard, || self.new_state(shard))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn open<'a>(&'a self, guard: &'a mut ShardGuard<'_, State<K>, Counters>) -> Shard<'a, K> {
        let (table, State { flights, ledger, caps, deferred }) = guard.parts();
        Shard { store: Store { table, ledger, capacity: &self.capacity }, flights, caps, deferred }
    }

    #[cold]
    fn new_state(&self, shard: usize) -> State<K> {
        let links = Links::new(Arc::clone(&self.tracker), self.method.clone(), shard);
        State {
            flights: Flights::default(),
            ledger: Ledger::new(&self.capacity, links, self.diverts_hits),
            caps: Caps::new(self.tracker.settle, self.capacity.budget(policy::Kind::Value).share),
            deferred: HashMap::new(),
        }
    }

    /// Runs `insert` on the shard of `hash`. If that says that the room for its entry should come
    /// from other shards, evicts there and runs it once more, with `may_ask` false.
    #[inline(always)]
    pub fn lock_with_room<R>(
        &self,
        hash: u64,
        mut insert: impl FnMut(&mut Shard<'_, K>, bool) -> Result<R, Shortfall>,
    ) -> R {
        let mut room = None;
        loop {
            let inserted = self.lock(
                hash,
                #[inline(always)]
                |shard| {
                    room.iter_mut().for_each(|room| shard.store.add_room(room));
                    let attempt = insert(shard, room.is_none()).map_err(|shortfall| {
                        let room = room.insert(self.capacity.room_for(shortfall));
                        shard.store.give_room(room, u64::MAX);
                    });
                    if room.is_some() {
                        // A write may have made the room needless meanwhile.
                        shard.store.finish_change();
                    }
                    attempt.ok()
                },
            );
            match inserted {
                Some(result) => return result,
                None => room.iter_mut().for_each(|room| self.fill(room)),
            }
        }
    }

    /// Takes room from the shards that hold more than their share, and failing that from any.
    #[cold]
    fn fill(&self, room: &mut Room<'_>) {
        let (mut keep, first) = (room.budget.share, fastrand::usize(..self.count()));
        loop {
            let shards = (first..self.count()).chain(0..first);
            for shard in shards.filter(|&shard| self.table.is_in_use(shard)) {
                room.found += room.budget.take(room.lacking());
                self.lock_number(shard, |shard| shard.store.give_room(room, keep));
                if room.lacking() == 0 {
                    return;
                }
            }
            if keep == 0 {
                return;
            }
            // Spreads the rest over all shards, rather than emptying the first.
            keep = keep.saturating_sub(room.lacking().div_ceil(self.count() as u64));
            keep -= keep / 8;
        }
    }
}
