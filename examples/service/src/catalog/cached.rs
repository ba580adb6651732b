//! The catalog's reads and writes, with the cache in front of the database.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use async_trait::async_trait;
use cacheable_runtime::{Cache, Guard, Limits, Schedule, ScheduledJob, cache_evict, cacheable};
use tracing::warn;

use super::database::{Database, Uncommitted};
use super::{Catalog, Draft, Product, is_valid_name};
use crate::error::Result;

const GUARD_PERIOD: Duration = Duration::from_secs(60);
/// Long enough to outlast a failed rebuild or two.
const GUARD_MAX_AGE: Duration = Duration::from_secs(200);

#[derive(Clone)]
pub struct CachedCatalog {
    db: Database,
    cache: Cache,
    limits: Limits,
    ttl: Duration,
}

#[cacheable(skip(client), caller = client, limits = self.limits, timeout = "3s")]
#[async_trait]
impl Catalog for CachedCatalog {
    #[cacheable(
        remote = "product",
        capacity = 100_000,
        ttl = self.ttl,
        jitter = self.ttl / 4,
        refresh = self.ttl * 3 / 4,
        stale = "10m",
        validate = id > 0
    )]
    async fn by_id(&self, id: i64, client: IpAddr) -> Result<Option<Product>> {
        Ok(self.db.product(id).await?)
    }

    #[cacheable(batch = by_id)]
    async fn by_ids(&self, ids: &[i64], client: IpAddr) -> Result<HashMap<i64, Product>> {
        Ok(self.db.products(ids).await?)
    }

    /// A name leads to an id, so each row is cached once and a write need not know the old name.
    async fn by_name(&self, name: &str, client: IpAddr) -> Result<Option<Product>> {
        let Some(id) = self.id_by_name(name, client).await? else { return Ok(None) };
        Ok(self.by_id(id, client).await?.filter(|product| product.name == name))
    }

    async fn insert(&self, draft: Draft) -> Result<Product> {
        draft.check()?;
        self.commit(self.db.insert(draft).await?).await
    }

    async fn update(&self, id: i64, draft: Draft) -> Result<Option<Product>> {
        draft.check()?;
        let Some(write) = self.db.update(id, draft).await? else { return Ok(None) };
        self.commit(write).await.map(Some)
    }
}

impl CachedCatalog {
    pub fn new(db: Database, cache: Cache, limits: Limits, ttl: Duration) -> Self {
        Self { db, cache, limits, ttl }
    }

    // PostgreSQL answers a NUL with an error, so without `validate` a client could trip the breaker.
    #[cacheable(
        skip(client),
        caller = client,
        limits = self.limits,
        timeout = "3s",
        remote = "product-id",
        capacity = 100_000,
        ttl = self.ttl,
        jitter = self.ttl / 4,
        stale = "10m",
        validate = is_valid_name(name)
    )]
    async fn id_by_name(&self, name: &str, client: IpAddr) -> Result<Option<i64>> {
        Ok(self.db.id_by_name(name).await?)
    }

    /// The attribute is on the commit alone. By now even a generated id is known, and a write that
    /// failed earlier has cost the cache nothing.
    #[cache_evict(self.by_id(write.product.id), self.id_by_name(&write.product.name))]
    async fn commit(&self, write: Uncommitted) -> Result<Product> {
        Ok(write.commit().await?)
    }

    /// Builds the guards now, and again every so often to find rows that other programs insert.
    pub fn keep_guards_fresh(&self) -> ScheduledJob {
        let catalog = self.clone();
        Schedule::every(GUARD_PERIOD)
            .on_failure(|why| warn!("the guards were not rebuilt: {why}"))
            .spawn_async(move || catalog.clone().build_guards())
    }

    async fn build_guards(self) -> anyhow::Result<()> {
        let mut ids = self.by_id_cache().load_guard(Guard::bitmap(GUARD_MAX_AGE));
        let mut names = self.id_by_name_cache().load_guard(Guard::exact(GUARD_MAX_AGE));
        let add = |id, name: &str| {
            ids.add(id);
            names.add(name);
        };
        self.db.scan_keys(add).await?;
        ids.finish()?;
        names.finish()?;
        Ok(())
    }
}
