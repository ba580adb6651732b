//! The same async repository over Redis, built on each library that can do that.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use cacheable_runtime::{Cache, Redis, cacheable};
use cached::{AsyncRedisCache, ConcurrentCachedAsync};
use multi_tier_cache::serialization::BincodeSerializer;
use multi_tier_cache::{
    CacheBackend, CacheManager, CacheSerializer, CacheStrategy, MokaCache, MokaCacheConfig,
    QuickCacheBackend, RedisCache,
};

use super::TTL;
use super::tables::{Account, ById, Table};
use crate::report::Who;

const MULTI_TIER: Who = Who::Other("`multi-tier-cache`");

static LOADS: AtomicU64 = AtomicU64::new(0);

/// How many rows all the nodes of this process have loaded.
pub fn loads() -> u64 {
    LOADS.load(Relaxed)
}

fn query(id: u64) -> Option<Account> {
    LOADS.fetch_add(1, Relaxed);
    ById::query(&id)
}

#[async_trait]
pub trait Node: Send + Sync {
    async fn get(&self, id: u64) -> Option<Account>;
}

/// Every set-up, each keeping `local` rows in the process. `cached`'s store has no local tier.
pub async fn nodes(url: &str, local: u64) -> Vec<(Who, Arc<dyn Node>)> {
    let cached = AsyncRedisCache::builder("cached").ttl(TTL).connection_string(url);
    let moka = MokaCacheConfig { max_capacity: local, time_to_live: TTL, time_to_idle: TTL };
    let moka = Arc::new(MokaCache::new(moka).expect("a valid set-up"));
    let quick = Arc::new(QuickCacheBackend::new(local).expect("a valid set-up"));
    vec![
        (Who::Ours, Arc::new(Ours::connect(url, local))),
        (Who::Cached, Arc::new(cached.build().await.expect("a connection"))),
        (MULTI_TIER, Arc::new(multi_tier(url, moka).await)),
        (MULTI_TIER, Arc::new(multi_tier(url, quick).await)),
    ]
}

/// A `Cache` with connections of its own, as on another machine.
pub fn connected_cache(url: &str) -> Cache {
    let redis = Redis::open(url).expect("a valid URL");
    let cache = Cache::builder().redis(&redis, "bench").build();
    cache.catch_up().wait().expect("a connection");
    cache
}

pub struct Ours {
    pub cache: Cache,
    capacity: u64,
}

impl Ours {
    pub fn connect(url: &str, capacity: u64) -> Self {
        Self { cache: connected_cache(url), capacity }
    }

    #[cacheable(ttl = "5m", remote = "account", capacity = self.capacity)]
    pub async fn by_id(&self, id: u64) -> Option<Account> {
        query(id)
    }

    #[cacheable(batch = by_id)]
    pub async fn by_ids(&self, ids: &[u64]) -> HashMap<u64, Account> {
        ids.iter().filter_map(|&id| Some((id, query(id)?))).collect()
    }
}

#[async_trait]
impl Node for Ours {
    async fn get(&self, id: u64) -> Option<Account> {
        self.by_id(id).await
    }
}

#[async_trait]
impl Node for AsyncRedisCache<u64, Option<Account>> {
    async fn get(&self, id: u64) -> Option<Account> {
        if let Some(row) = self.async_cache_get(&id).await.expect("Redis is up") {
            return row;
        }
        let row = query(id);
        self.async_cache_set(id, row).await.expect("Redis is up");
        row
    }
}

async fn multi_tier(url: &str, local: Arc<dyn CacheBackend>) -> CacheManager {
    let redis = Arc::new(RedisCache::with_url(url).await.expect("a connection"));
    let mut manager = CacheManager::new_with_backends(local, redis, None).expect("a valid set-up");
    manager.set_serializer(CacheSerializer::Bincode(BincodeSerializer));
    manager
}

#[async_trait]
impl Node for CacheManager {
    async fn get(&self, id: u64) -> Option<Account> {
        let (key, load) = (format!("account:{id}"), || async move { Ok(query(id)) });
        let row = self.get_or_compute_typed(&key, CacheStrategy::Custom(TTL), load);
        row.await.expect("Redis is up")
    }
}
