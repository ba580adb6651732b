//! A table of prices, with methods that are right and methods that are not.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cacheable_runtime::{
    Alert, AlertKind, Alerts, Cache, CacheBuilder, Limits, ManualClock, Stats, Table, cache_evict,
    cacheable,
};

use crate::support::{Calls, Down, Gate};

#[derive(Table)]
#[table(name = "prices", by(id))]
pub struct Price {
    pub id: u64,
}

#[derive(Clone)]
pub struct Shop {
    pub cache: Cache,
    pub clock: ManualClock,
    pub limits: Limits,
    pub queries: Calls,
    /// Holds each async body after its query. Open at first.
    pub gate: Gate,
    pub prices: Arc<Mutex<HashMap<u64, u64>>>,
    pub is_down: Arc<AtomicBool>,
    pub alerts: Arc<Mutex<Vec<Alert>>>,
}

impl Shop {
    pub fn audited() -> Self {
        Self::with(Cache::builder().audit(1.0))
    }

    /// The ids 1 to 3 cost 10, 20 and 30.
    pub fn with(builder: CacheBuilder) -> Self {
        let (clock, alerts) = (ManualClock::new(), Arc::new(Mutex::new(Vec::new())));
        let raised = Arc::clone(&alerts);
        let callback = Alerts::new(move |alert| raised.lock().unwrap().push(alert.clone()));
        Self {
            cache: builder.clock(clock.clone()).alerts(callback.with_keys()).build(),
            clock,
            limits: Limits::default(),
            queries: Calls::default(),
            gate: Gate::opened(),
            prices: Arc::new(Mutex::new([(1, 10), (2, 20), (3, 30)].into())),
            is_down: Arc::default(),
            alerts,
        }
    }

    pub fn pass(&self, millis: u64) {
        self.clock.advance(Duration::from_millis(millis));
    }

    pub fn select(&self, id: u64) -> Option<u64> {
        self.queries.record();
        self.prices.lock().unwrap().get(&id).copied()
    }

    pub fn try_select(&self, id: u64) -> Result<Option<u64>, Down> {
        if self.is_down.load(SeqCst) { Err(Down) } else { Ok(self.select(id)) }
    }

    /// Tells the cache nothing.
    pub fn update(&self, id: u64, price: u64) {
        self.prices.lock().unwrap().insert(id, price);
    }

    pub fn go_down(&self) {
        self.is_down.store(true, SeqCst);
    }

    #[track_caller]
    pub fn stats(&self, method: &str) -> Stats {
        self.cache.method(&format!("Shop::{method}")).stats().expect("it has been called")
    }

    /// The differences and the mismatches of all methods, once every suspect is due.
    pub fn verdict(&self) -> (u64, u64) {
        self.pass(6_000);
        let stats = self.cache.stats();
        let sum = |field: fn(&Stats) -> u64| stats.iter().map(|(_, it)| field(it)).sum();
        (sum(|it| it.audit_differences), sum(|it| it.audit_mismatches))
    }

    pub fn alarms(&self) -> Vec<Alert> {
        let mut alerts = self.alerts.lock().unwrap().clone();
        alerts.retain(|alert| alert.kind == AlertKind::AuditMismatch);
        alerts
    }
}

impl Shop {
    #[cacheable(reads(Price { id }))]
    pub fn price(&self, id: u64) -> Option<u64> {
        self.select(id)
    }

    #[cacheable]
    pub fn plain(&self, id: u64) -> Option<u64> {
        self.select(id)
    }

    #[cacheable]
    pub fn doubled(&self, id: u64) -> Option<u64> {
        Some(2 * self.price(id)?)
    }

    #[cacheable(limits = self.limits, timeout = "1s")]
    pub async fn fetch(&self, id: u64) -> Result<Option<u64>, Down> {
        let price = self.try_select(id);
        self.gate.pass().await;
        price
    }

    #[cacheable(batch = fetch)]
    pub async fn fetch_many(&self, ids: &[u64]) -> Result<HashMap<u64, u64>, Down> {
        let row = |&id: &u64| Some(self.try_select(id).transpose()?.map(|price| (id, price)));
        ids.iter().filter_map(row).collect()
    }

    #[cache_evict(Price { id })]
    pub fn reprice(&self, id: u64, price: u64) {
        self.update(id, price);
    }
}
