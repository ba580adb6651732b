//! Prices, and pages that are built on them. Its writes name calls.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use cacheable_runtime::{Cache, ManualClock, cache_evict, cacheable};

use crate::support::{Calls, Down, Gate};

#[derive(Clone)]
pub struct Shop {
    pub cache: Cache,
    pub clock: ManualClock,
    pub price_ttl: Duration,
    pub in_transaction: bool,
    pub queries: Calls,
    pub pages: Calls,
    /// Holds each async query after it has read. Open at first.
    pub gate: Gate,
    pub is_down: Arc<AtomicBool>,
    pub cents: Arc<AtomicU64>,
}

impl Shop {
    /// Every price is 1.
    pub fn new() -> Self {
        let clock = ManualClock::new();
        Self {
            cache: Cache::builder().clock(clock.clone()).build(),
            clock,
            price_ttl: Duration::from_secs(300),
            in_transaction: false,
            queries: Calls::default(),
            pages: Calls::default(),
            gate: Gate::opened(),
            is_down: Arc::default(),
            cents: Arc::new(1.into()),
        }
    }

    pub fn with_cache(self, cache: Cache) -> Self {
        Self { cache, ..self }
    }

    pub fn pass(&self, millis: u64) {
        self.clock.advance(Duration::from_millis(millis));
    }

    pub fn commit(&self, cents: u64) {
        self.cents.store(cents, SeqCst);
    }

    pub fn select(&self) -> Result<u64, Down> {
        self.queries.record();
        if self.is_down.load(SeqCst) { Err(Down) } else { Ok(self.cents.load(SeqCst)) }
    }

    #[cacheable(ttl = self.price_ttl, stale = "1h", capacity = 100, bypass = self.in_transaction)]
    pub fn price(&self, _id: u64) -> Result<Option<u64>, Down> {
        self.select().map(Some)
    }

    #[cacheable(batch = price)]
    pub fn prices(&self, ids: &[u64]) -> Result<HashMap<u64, u64>, Down> {
        let cents = self.select()?;
        Ok(ids.iter().map(|&id| (id, cents)).collect())
    }

    /// Shows 0 in place of an error.
    #[cacheable]
    pub fn page(&self, id: u64) -> u64 {
        self.pages.record();
        self.price(id).ok().flatten().unwrap_or(0)
    }

    #[cacheable(bypass = self.in_transaction)]
    pub async fn slow_price(&self, _id: u64) -> Result<u64, Down> {
        let cents = self.select();
        self.gate.pass().await;
        cents
    }

    #[cacheable]
    pub async fn slow_page(&self, id: u64) -> u64 {
        self.pages.record();
        self.slow_price(id).await.unwrap_or(0)
    }

    #[cache_evict(self.price(id), self.slow_price(id))]
    pub fn set_price(&self, id: u64, cents: u64) {
        self.commit(cents);
    }
}
