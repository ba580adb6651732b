//! One tenant's shop: its repositories, and the page that is built from them.

use std::sync::Arc;

use cacheable_runtime::{Cache, cacheable};
use serde::{Deserialize, Serialize};

use crate::database::Database;
use crate::error::{Error, Result};
use crate::name;
use crate::repositories::categories::{Categories, Category};
use crate::repositories::members::Members;
use crate::repositories::products::{Filter, Product, Products};
use crate::repositories::tenants::Tenants;

/// The first page of a category.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Aisle {
    shop: String,
    category: Category,
    total: i64,
    products: Vec<Product>,
}

pub struct Shop {
    pub db: Arc<Database>,
    pub cache: Cache,
    pub tenant: i64,
}

impl Shop {
    /// It is built from cached calls, so it need not say what it reads.
    #[cacheable(
        tenant = self.tenant,
        not_found = Error::NotFound,
        validate = name::can_exist(category),
        remote = "aisle",
    )]
    pub async fn aisle(&self, category: &str) -> Result<Aisle> {
        let category = self.categories().by_name(category).await?;
        let filter = Filter { category: Some(category.id), ..Filter::default() };
        let (tenants, products) = (self.tenants(), self.products());
        let (tenant, total, products) = tokio::try_join!(
            tenants.get(),
            products.count(filter.category),
            products.page(&filter)
        )?;
        Ok(Aisle { shop: tenant.name, category, total, products })
    }

    pub fn tenants(&self) -> Tenants {
        Tenants { db: self.db.clone(), cache: self.cache.clone(), tenant: self.tenant }
    }

    pub fn members(&self) -> Members {
        Members { db: self.db.clone(), cache: self.cache.clone(), tenant: self.tenant }
    }

    pub fn categories(&self) -> Categories {
        Categories { db: self.db.clone(), cache: self.cache.clone(), tenant: self.tenant }
    }

    pub fn products(&self) -> Products {
        Products { db: self.db.clone(), cache: self.cache.clone(), tenant: self.tenant }
    }
}
