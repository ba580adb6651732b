//! The products, with each common kind of read and write.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cacheable_runtime::{Cache, Guard, Table, cache_evict, cacheable};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, FromRow};

use super::categories::Category;
use super::found;
use crate::database::{Database, Tx};
use crate::error::{Error, Result};
use crate::name;

#[derive(Clone, PartialEq, Serialize, Deserialize, FromRow, Table)]
#[table(name = "shop_products", by(id, tenant, category, name))]
pub struct Product {
    pub id: i64,
    pub tenant: i64,
    pub category: i64,
    pub name: String,
    pub cents: i64,
}

/// What a client may set.
#[derive(Deserialize)]
pub struct Draft {
    pub category: i64,
    pub name: String,
    pub cents: u32,
}

/// A product as its price label shows it.
#[derive(Clone, PartialEq, Serialize, Deserialize, FromRow)]
pub struct Label {
    pub name: String,
    pub cents: i64,
    pub category: i64,
    pub category_name: String,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Filter {
    pub category: Option<i64>,
    pub max_cents: Option<i64>,
    /// The last id of the page before.
    pub after: Option<i64>,
}

#[derive(Clone)]
pub struct Products {
    pub db: Arc<Database>,
    pub cache: Cache,
    pub tenant: i64,
}

#[cacheable(
    tenant = self.tenant, caller = self.tenant, limits = self.db.limits, timeout = "3s",
    ttl = self.db.ttl, jitter = self.db.ttl / 4, stale = "10m", capacity = 100_000,
)]
impl Products {
    /// It names its row's category, so that a bulk write to another category leaves it cached.
    #[cacheable(
        reads(Product { tenant: self.tenant, id, category: |product| product.category }),
        not_found = Error::NotFound,
        validate = id > 0,
        refresh = self.db.ttl * 3 / 4,
        remote = "product",
    )]
    pub async fn by_id(&self, id: i64) -> Result<Product> {
        let query = sqlx::query_as("SELECT * FROM shop_products WHERE tenant = $1 AND id = $2");
        Ok(query.bind(self.tenant).bind(id).fetch_one(&self.db.pool).await?)
    }

    #[cacheable(batch = by_id)]
    pub async fn by_ids(&self, ids: &[i64]) -> Result<HashMap<i64, Product>> {
        let slots: Vec<_> = (0..ids.len()).map(|index| format!("${}", index + 2)).collect();
        let slots = slots.join(",");
        let sql = format!("SELECT * FROM shop_products WHERE tenant = $1 AND id IN ({slots})");
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(self.tenant);
        let rows = ids.iter().fold(query, |query, id| query.bind(id)).fetch(&self.db.pool);
        Ok(rows.map_ok(|product: Product| (product.id, product)).try_collect().await?)
    }

    /// It names its row's id, so that a write by id need not know the old name.
    #[cacheable(
        reads(Product { tenant: self.tenant, name, id: |product| product.id }),
        not_found = Error::NotFound,
        validate = name::can_exist(name),
        remote = "product-by-name",
    )]
    pub async fn by_name(&self, name: &str) -> Result<Product> {
        let query = sqlx::query_as("SELECT * FROM shop_products WHERE tenant = $1 AND name = $2");
        Ok(query.bind(self.tenant).bind(name).fetch_one(&self.db.pool).await?)
    }

    /// With no category in the filter, it reads all of the tenant's products.
    #[cacheable(
        reads(Product { tenant: self.tenant, category: filter.category }),
        capacity = 10_000,
        remote = "product-page",
    )]
    pub async fn page(&self, filter: &Filter) -> Result<Vec<Product>> {
        let query = sqlx::query_as(
            "SELECT * FROM shop_products
             WHERE tenant = $1 AND id > $2
                 AND ($3 IS NULL OR category = $3) AND ($4 IS NULL OR cents <= $4)
             ORDER BY id LIMIT 20",
        );
        let query = query.bind(self.tenant).bind(filter.after.unwrap_or(0));
        Ok(query.bind(filter.category).bind(filter.max_cents).fetch_all(&self.db.pool).await?)
    }

    #[cacheable(reads(Product { tenant: self.tenant, category }))]
    pub async fn count(&self, category: Option<i64>) -> Result<i64> {
        let query = sqlx::query_scalar(
            "SELECT count(*) FROM shop_products WHERE tenant = $1 AND ($2 IS NULL OR category = $2)",
        );
        Ok(query.bind(self.tenant).bind(category).fetch_one(&self.db.pool).await?)
    }

    /// A join reads two tables. Which category it read is known once there is a value.
    #[cacheable(
        reads(
            Product { tenant: self.tenant, id },
            Category { tenant: self.tenant, id: |label| label.category },
        ),
        not_found = Error::NotFound,
        remote = "label",
    )]
    pub async fn label(&self, id: i64) -> Result<Label> {
        let query = sqlx::query_as(
            "SELECT p.name, p.cents, p.category, c.name AS category_name
             FROM shop_products p JOIN shop_categories c ON c.id = p.category
             WHERE p.tenant = $1 AND p.id = $2",
        );
        Ok(query.bind(self.tenant).bind(id).fetch_one(&self.db.pool).await?)
    }

    #[cache_evict(|product| Product {
        tenant: self.tenant, id: product.id, category: draft.category, name: &draft.name,
    })]
    pub async fn insert(&self, tx: &mut Tx, draft: &Draft) -> Result<Product> {
        let query = sqlx::query_as(
            "INSERT INTO shop_products (tenant, category, name, cents) VALUES ($1, $2, $3, $4)
             RETURNING *",
        );
        let query = query.bind(self.tenant).bind(draft.category).bind(&draft.name);
        Ok(query.bind(i64::from(draft.cents)).fetch_one(&mut **tx).await?)
    }

    #[cache_evict(Product { tenant: self.tenant, id })]
    pub async fn update(&self, tx: &mut Tx, id: i64, draft: &Draft) -> Result<Product> {
        let query = sqlx::query_as(
            "UPDATE shop_products SET category = $3, name = $4, cents = $5
             WHERE tenant = $1 AND id = $2 RETURNING *",
        );
        let query = query.bind(self.tenant).bind(id).bind(draft.category).bind(&draft.name);
        Ok(query.bind(i64::from(draft.cents)).fetch_one(&mut **tx).await?)
    }

    #[cache_evict(Product { tenant: self.tenant, id })]
    pub async fn delete(&self, tx: &mut Tx, id: i64) -> Result<()> {
        let query = sqlx::query("DELETE FROM shop_products WHERE tenant = $1 AND id = $2");
        found(query.bind(self.tenant).bind(id).execute(&mut **tx).await?)
    }

    #[cache_evict(Product { tenant: self.tenant, category })]
    pub async fn discount(&self, tx: &mut Tx, category: i64, percent: i64) -> Result<u64> {
        let query = sqlx::query(
            "UPDATE shop_products SET cents = cents - cents * $3 / 100
             WHERE tenant = $1 AND category = $2",
        );
        let query = query.bind(self.tenant).bind(category).bind(percent);
        Ok(query.execute(&mut **tx).await?.rows_affected())
    }

    /// It changes a column that it names, so it gives both values.
    #[cache_evict(
        Product { tenant: self.tenant, category: from },
        Product { tenant: self.tenant, category: to },
    )]
    pub async fn move_all(&self, tx: &mut Tx, from: i64, to: i64) -> Result<u64> {
        let query = sqlx::query(
            "UPDATE shop_products SET category = $3 WHERE tenant = $1 AND category = $2",
        );
        let query = query.bind(self.tenant).bind(from).bind(to);
        Ok(query.execute(&mut **tx).await?.rows_affected())
    }

    /// Tells `by_id` which ids exist, so that made-up ones cost no query.
    pub async fn build_guard(&self, max_age: Duration) -> anyhow::Result<()> {
        let mut guard = self.by_id_cache().load_guard(Guard::bitmap(max_age));
        let query = sqlx::query_scalar("SELECT id FROM shop_products WHERE tenant = $1");
        let mut ids = query.bind(self.tenant).fetch(&self.db.pool);
        while let Some(id) = ids.try_next().await? {
            guard.add(id);
        }
        guard.finish()?;
        Ok(())
    }
}
