//! A table of ids with cached readers and writers.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cacheable_runtime::key::Owned;
use cacheable_runtime::{Cache, Guard, GuardLoader, ManualClock, cache_evict, cacheable};

use crate::support::{Calls, Gate};

pub const HOUR: Duration = Duration::from_secs(3600);

pub type IdGuard = Guard<Owned<u64>>;

/// The rate of the Bloom filter is so low that a test can treat it as exact.
pub fn every_kind() -> [IdGuard; 3] {
    [Guard::bloom(20_000, 1e-12, HOUR), Guard::bitmap(HOUR), Guard::exact(HOUR)]
}

#[derive(Clone)]
pub struct Table {
    pub cache: Cache,
    pub clock: ManualClock,
    pub tenant: u32,
    pub queries: Calls,
    /// Holds async writes before they commit.
    pub gate: Gate,
    rows: Arc<Mutex<BTreeSet<(u32, u64)>>>,
}

impl Table {
    pub fn with(ids: impl IntoIterator<Item = u64>) -> Self {
        let clock = ManualClock::new();
        Self {
            cache: Cache::builder().clock(clock.clone()).build(),
            clock,
            tenant: 0,
            queries: Calls::default(),
            gate: Gate::default(),
            rows: Arc::new(Mutex::new(ids.into_iter().map(|id| (0, id)).collect())),
        }
    }

    /// Rows 1 to 3, behind `guard`.
    pub fn guarded(guard: IdGuard) -> Self {
        let table = Self::with(1..=3);
        table.scan(guard).finish().unwrap();
        table
    }

    pub fn of_tenant(&self, tenant: u32) -> Self {
        Self { tenant, ..self.clone() }
    }

    #[cacheable(tenant = self.tenant)]
    pub fn by_id(&self, id: u64) -> Option<u64> {
        self.queries.record();
        self.has(id).then_some(id)
    }

    #[cacheable(batch = by_id)]
    pub fn by_ids(&self, ids: &[u64]) -> HashMap<u64, u64> {
        let query = |&id| {
            self.queries.record();
            self.has(id).then_some((id, id))
        };
        ids.iter().filter_map(query).collect()
    }

    #[cache_evict(self.by_id(id))]
    pub fn insert(&self, id: u64) {
        self.insert_unannounced(id);
    }

    #[cache_evict(self.by_id(id))]
    pub async fn insert_slowly(&self, id: u64) {
        self.gate.pass().await;
        self.insert_unannounced(id);
    }

    /// Inserts `id` as if the database had chosen it, and then returns `reply`.
    #[cache_evict(|id| self.by_id(*id))]
    pub async fn create(&self, id: u64, reply: Result<u64, ()>) -> Result<u64, ()> {
        self.gate.pass().await;
        self.insert_unannounced(id);
        reply
    }

    pub fn insert_unannounced(&self, id: u64) {
        self.rows.lock().unwrap().insert((self.tenant, id));
    }

    fn has(&self, id: u64) -> bool {
        self.rows.lock().unwrap().contains(&(self.tenant, id))
    }

    /// A whole scan that has yet to be finished.
    pub fn scan(&self, guard: IdGuard) -> GuardLoader<Owned<u64>> {
        let mut loader = self.by_id_cache().load_guard(guard);
        let rows = self.rows.lock().unwrap().clone();
        rows.iter().filter(|row| row.0 == self.tenant).for_each(|row| loader.add(row.1));
        loader
    }

    /// Whether a made-up id stays off the database.
    pub fn is_guarded(&self) -> bool {
        let before = self.queries.count();
        assert_eq!(self.by_id(u64::MAX - before), None);
        self.queries.count() == before
    }
}
