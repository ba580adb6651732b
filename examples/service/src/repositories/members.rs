//! Who works in a shop, and in which role.

use std::sync::Arc;

use cacheable_runtime::{Cache, Table, cache_evict, cacheable};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;

use crate::database::{Database, Tx};
use crate::error::Result;

#[derive(Serialize, FromRow, Table)]
#[table(name = "shop_members", by(tenant, login))]
pub struct Member {
    pub tenant: i64,
    pub login: String,
    pub role: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Editor,
    Viewer,
}

pub struct Members {
    pub db: Arc<Database>,
    pub cache: Cache,
    pub tenant: i64,
}

#[cacheable(tenant = self.tenant, caller = self.tenant, limits = self.db.limits, timeout = "3s")]
impl Members {
    /// It has no `stale`, so that an outage cannot prolong a right.
    #[cacheable(reads(Member { tenant: self.tenant, login }), ttl = self.db.ttl)]
    pub async fn may_edit(&self, login: &str) -> Result<bool> {
        let query = sqlx::query(
            "SELECT 1 FROM shop_members WHERE tenant = $1 AND login = $2 AND role = 'editor'",
        );
        Ok(query.bind(self.tenant).bind(login).fetch_optional(&self.db.pool).await?.is_some())
    }

    #[cache_evict(Member { tenant: self.tenant, login })]
    pub async fn upsert(&self, tx: &mut Tx, login: &str, role: Role) -> Result<Member> {
        let query = sqlx::query_as(
            "INSERT INTO shop_members VALUES ($1, $2, $3)
             ON CONFLICT (tenant, login) DO UPDATE SET role = $3 RETURNING *",
        );
        let role = match role {
            Role::Editor => "editor",
            Role::Viewer => "viewer",
        };
        Ok(query.bind(self.tenant).bind(login).bind(role).fetch_one(&mut **tx).await?)
    }
}
