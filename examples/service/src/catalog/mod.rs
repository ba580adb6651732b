//! The repository of products.

mod cached;
mod database;

use std::collections::HashMap;
use std::net::IpAddr;

use async_trait::async_trait;
pub use cached::CachedCatalog;
pub use database::Database;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Product {
    pub id: i64,
    pub name: String,
    pub cents: i64,
}

/// What a client may set.
#[derive(Deserialize)]
pub struct Draft {
    pub name: String,
    pub cents: i64,
}

impl Draft {
    fn check(&self) -> Result<()> {
        if !is_valid_name(&self.name) {
            return Err(Error::Invalid(
                "`name` must be 1 to 100 bytes, without control characters",
            ));
        }
        if self.cents < 0 {
            return Err(Error::Invalid("`cents` cannot be negative"));
        }
        Ok(())
    }
}

fn is_valid_name(name: &str) -> bool {
    (1..=100).contains(&name.len()) && !name.contains(char::is_control)
}

/// The handlers know only this trait, and nothing of caching. `client` is who is asking.
#[async_trait]
pub trait Catalog: Send + Sync {
    async fn by_id(&self, id: i64, client: IpAddr) -> Result<Option<Product>>;
    async fn by_ids(&self, ids: &[i64], client: IpAddr) -> Result<HashMap<i64, Product>>;
    async fn by_name(&self, name: &str, client: IpAddr) -> Result<Option<Product>>;
    async fn insert(&self, draft: Draft) -> Result<Product>;
    async fn update(&self, id: i64, draft: Draft) -> Result<Option<Product>>;
}
