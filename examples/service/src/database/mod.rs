//! The pool and the schema, on SQLite or PostgreSQL.

use std::time::Duration;

use cacheable_runtime::Limits;
use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyPool, AssertSqlSafe, Transaction};

use crate::config::Config;

/// The pool is larger than the cap on loads, so that misses cannot starve writes.
const MOST_LOADS: usize = 16;
const POOL_SIZE: u32 = 20;

pub type Tx = Transaction<'static, Any>;

/// What all repositories share, besides the cache.
pub struct Database {
    pub pool: AnyPool,
    pub limits: Limits,
    pub ttl: Duration,
}

impl Database {
    /// Connects, and makes the tables if they are not there.
    pub async fn open(config: &Config) -> sqlx::Result<Self> {
        sqlx::any::install_default_drivers();
        let pool = AnyPoolOptions::new()
            .max_connections(POOL_SIZE)
            .acquire_timeout(Duration::from_secs(2))
            .connect(&config.database_url)
            .await?;
        if config.is_sqlite() {
            // Readers then never wait for a writer.
            sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&pool).await?;
        }
        create_tables(&pool, config.is_sqlite()).await?;

        let limits = Limits::builder()
            .max_concurrent(MOST_LOADS)
            .max_wait(Duration::from_secs(1))
            .breaker(5, Duration::from_secs(2))
            .build();
        Ok(Self { pool, limits, ttl: config.ttl })
    }
}

async fn create_tables(pool: &AnyPool, is_sqlite: bool) -> sqlx::Result<()> {
    let (find, generated_id, publication) = match is_sqlite {
        true => {
            ("SELECT 1 FROM sqlite_schema WHERE name = 'shop_tenants'", "INTEGER PRIMARY KEY", "")
        }
        false => (
            "SELECT 1 WHERE to_regclass('shop_tenants') IS NOT NULL",
            "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            include_str!("publication.sql"),
        ),
    };
    let mut tx = pool.begin().await?;
    if sqlx::query(find).fetch_optional(&mut *tx).await?.is_none() {
        let schema = include_str!("schema.sql").replace("{generated_id}", generated_id);
        sqlx::raw_sql(AssertSqlSafe(schema + publication)).execute(&mut *tx).await?;
    }
    tx.commit().await
}
