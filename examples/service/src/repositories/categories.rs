//! The categories, which hold the products.

use std::sync::Arc;

use cacheable_runtime::{Cache, Table, cache_evict, cacheable};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;

use super::found;
use super::products::Product;
use crate::database::{Database, Tx};
use crate::error::{Error, Result};
use crate::name;

#[derive(Clone, PartialEq, Serialize, Deserialize, FromRow, Table)]
#[table(name = "shop_categories", by(id, tenant, name))]
pub struct Category {
    pub id: i64,
    pub tenant: i64,
    pub name: String,
}

pub struct Categories {
    pub db: Arc<Database>,
    pub cache: Cache,
    pub tenant: i64,
}

#[cacheable(
    tenant = self.tenant, caller = self.tenant, limits = self.db.limits, timeout = "3s",
    ttl = self.db.ttl, stale = "10m",
)]
impl Categories {
    #[cacheable(reads(Category { tenant: self.tenant }), remote = "categories")]
    pub async fn all(&self) -> Result<Vec<Category>> {
        let query = sqlx::query_as("SELECT * FROM shop_categories WHERE tenant = $1 ORDER BY id");
        Ok(query.bind(self.tenant).fetch_all(&self.db.pool).await?)
    }

    #[cacheable(
        reads(Category { tenant: self.tenant, name, id: |category| category.id }),
        not_found = Error::NotFound,
        validate = name::can_exist(name),
    )]
    pub async fn by_name(&self, name: &str) -> Result<Category> {
        let query = sqlx::query_as("SELECT * FROM shop_categories WHERE tenant = $1 AND name = $2");
        Ok(query.bind(self.tenant).bind(name).fetch_one(&self.db.pool).await?)
    }

    #[cache_evict(|category| Category { tenant: self.tenant, id: category.id, name })]
    pub async fn insert(&self, tx: &mut Tx, name: &str) -> Result<Category> {
        let query = sqlx::query_as(
            "INSERT INTO shop_categories (tenant, name) VALUES ($1, $2) RETURNING *",
        );
        Ok(query.bind(self.tenant).bind(name).fetch_one(&mut **tx).await?)
    }

    #[cache_evict(Category { tenant: self.tenant, id })]
    pub async fn rename(&self, tx: &mut Tx, id: i64, name: &str) -> Result<Category> {
        let query = sqlx::query_as(
            "UPDATE shop_categories SET name = $3 WHERE tenant = $1 AND id = $2 RETURNING *",
        );
        Ok(query.bind(self.tenant).bind(id).bind(name).fetch_one(&mut **tx).await?)
    }

    /// The delete cascades to the category's products.
    #[cache_evict(
        Category { tenant: self.tenant, id },
        Product { tenant: self.tenant, category: id },
    )]
    pub async fn delete(&self, tx: &mut Tx, id: i64) -> Result<()> {
        let query = sqlx::query("DELETE FROM shop_categories WHERE tenant = $1 AND id = $2");
        found(query.bind(self.tenant).bind(id).execute(&mut **tx).await?)
    }
}
