//! The tenants, each of which has one shop.

use std::sync::Arc;

use cacheable_runtime::{Cache, Table, cache_evict, cacheable};
use serde::Serialize;
use sqlx::FromRow;

use super::categories::Category;
use super::found;
use super::members::Member;
use super::products::Product;
use crate::database::{Database, Tx};
use crate::error::{Error, Result};

#[derive(Clone, PartialEq, Serialize, FromRow, Table)]
#[table(name = "shop_tenants", by(id))]
pub struct Tenant {
    pub id: i64,
    pub name: String,
}

pub struct Tenants {
    pub db: Arc<Database>,
    pub cache: Cache,
    pub tenant: i64,
}

#[cacheable(
    tenant = self.tenant, caller = self.tenant, limits = self.db.limits, timeout = "3s",
    ttl = self.db.ttl, stale = "10m",
)]
impl Tenants {
    #[cacheable(reads(Tenant { id: self.tenant }), not_found = Error::NotFound)]
    pub async fn get(&self) -> Result<Tenant> {
        let query = sqlx::query_as("SELECT * FROM shop_tenants WHERE id = $1");
        Ok(query.bind(self.tenant).fetch_one(&self.db.pool).await?)
    }

    #[cache_evict(Tenant { id: self.tenant })]
    pub async fn insert(&self, tx: &mut Tx, name: &str) -> Result<Tenant> {
        let query = sqlx::query_as("INSERT INTO shop_tenants VALUES ($1, $2) RETURNING *");
        Ok(query.bind(self.tenant).bind(name).fetch_one(&mut **tx).await?)
    }

    /// The delete cascades to every table.
    #[cache_evict(
        Tenant { id: self.tenant },
        Member { tenant: self.tenant },
        Category { tenant: self.tenant },
        Product { tenant: self.tenant },
    )]
    pub async fn delete(&self, tx: &mut Tx) -> Result<()> {
        let query = sqlx::query("DELETE FROM shop_tenants WHERE id = $1");
        found(query.bind(self.tenant).execute(&mut **tx).await?)
    }

    pub async fn all_ids(db: &Database) -> Result<Vec<i64>> {
        Ok(sqlx::query_scalar("SELECT id FROM shop_tenants").fetch_all(&db.pool).await?)
    }
}
