//! Puts the database, the cache and the feed together, for all tenants.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use cacheable_postgres::Feed;
use cacheable_runtime::{Alerts, Cache, Redis, Schedule, ScheduledJob};
use tracing::warn;

use crate::config::{Caching, Config};
use crate::database::Database;
use crate::editor::Editor;
use crate::repositories::categories::Category;
use crate::repositories::members::Member;
use crate::repositories::products::Product;
use crate::repositories::tenants::{Tenant, Tenants};
use crate::shop::Shop;

pub struct App {
    pub db: Arc<Database>,
    pub cache: Cache,
    pub feed: Option<Feed>,
}

impl App {
    pub async fn open(config: &Config) -> Result<Self> {
        let db = Database::open(config).await;
        let db = Arc::new(db.context("cannot set up the database of DATABASE_URL")?);
        if config.caching == Caching::Off {
            return Ok(Self { db, cache: Cache::disabled(), feed: None });
        }

        let mut builder = Cache::builder().alerts(Alerts::new(|alert| warn!("{alert}")));
        if config.caching == Caching::Audit {
            builder = builder.audit(1.0);
        }
        if let Some(url) = &config.redis_url {
            builder = builder.redis(&Redis::open(url).context("cannot use REDIS_URL")?, "shop");
        }
        let feed = (!config.is_sqlite()).then(|| open_feed(&config.database_url)).transpose()?;
        if let Some(feed) = &feed {
            builder = builder.feed(feed);
        }
        let cache = builder.build();

        if let Err(error) = cache.catch_up().await {
            warn!("starting without Redis, and using it once it answers: {error}");
        }
        if let Some(feed) = &feed
            && let Err(problem) = feed.catch_up().await
        {
            warn!("entries live 5 seconds at most until the feed works: {problem}");
        }
        Ok(Self { db, cache, feed })
    }

    pub fn shop(&self, tenant: i64) -> Shop {
        Shop { db: self.db.clone(), cache: self.cache.clone(), tenant }
    }

    /// A feed knows each changed row, so with one the repositories' `#[cache_evict]`s get no cache to
    /// act on. A service that runs only on PostgreSQL would not have them.
    pub fn editor(&self, tenant: i64) -> Editor {
        let cache = if self.feed.is_some() { Cache::disabled() } else { self.cache.clone() };
        Editor(Shop { db: self.db.clone(), cache, tenant })
    }

    /// Builds the guards now and then again, as a bulk write opens its tenant's.
    pub fn keep_guards_fresh(self: Arc<Self>, period: Duration) -> ScheduledJob {
        // Long enough to outlast a failed rebuild or two.
        let max_age = period * 3 + Duration::from_secs(20);
        Schedule::every(period)
            .on_failure(|why| warn!("the guards were not rebuilt: {why}"))
            .spawn_async(move || self.clone().build_guards(max_age))
    }

    async fn build_guards(self: Arc<Self>, max_age: Duration) -> Result<()> {
        for tenant in Tenants::all_ids(&self.db).await? {
            self.shop(tenant).products().build_guard(max_age).await?;
        }
        Ok(())
    }
}

fn open_feed(url: &str) -> Result<Feed> {
    let feed = Feed::open(url).context("the feed cannot use DATABASE_URL")?.publication("shop");
    Ok(feed.table::<Tenant>().table::<Member>().table::<Category>().table::<Product>())
}
