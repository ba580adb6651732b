//! The transactions. `#[cache_transaction]` holds their evictions back until after the commit, and
//! waits for the feed, if there is one, to pass it. Either way the next read sees the write.

use cacheable_runtime::cache_transaction;

use crate::database::Tx;
use crate::error::{Error, Result};
use crate::name;
use crate::repositories::categories::Category;
use crate::repositories::members::{Member, Role};
use crate::repositories::products::{Draft, Product};
use crate::repositories::tenants::Tenant;
use crate::shop::Shop;

/// The right to change a shop.
pub struct Editor(pub Shop);

impl Editor {
    #[cache_transaction]
    pub async fn open_shop(&self, name: &str, founder: &str) -> Result<Tenant> {
        name::check(name)?;
        let mut tx = self.begin().await?;
        let tenant = self.0.tenants().insert(&mut tx, name).await?;
        self.0.members().upsert(&mut tx, founder, Role::Editor).await?;
        commit(tx, tenant).await
    }

    #[cache_transaction]
    pub async fn close_shop(&self) -> Result<()> {
        let mut tx = self.begin().await?;
        self.0.tenants().delete(&mut tx).await?;
        commit(tx, ()).await
    }

    #[cache_transaction]
    pub async fn set_role(&self, login: &str, role: Role) -> Result<Member> {
        name::check(login)?;
        let mut tx = self.begin().await?;
        let member = self.0.members().upsert(&mut tx, login, role).await?;
        commit(tx, member).await
    }

    #[cache_transaction]
    pub async fn add_category(&self, name: &str) -> Result<Category> {
        name::check(name)?;
        let mut tx = self.begin().await?;
        let category = self.0.categories().insert(&mut tx, name).await?;
        commit(tx, category).await
    }

    #[cache_transaction]
    pub async fn rename_category(&self, id: i64, name: &str) -> Result<Category> {
        name::check(name)?;
        let mut tx = self.begin().await?;
        let category = self.0.categories().rename(&mut tx, id, name).await?;
        commit(tx, category).await
    }

    /// Its products go with it, unless there is another category to move them to.
    #[cache_transaction]
    pub async fn remove_category(&self, id: i64, move_to: Option<i64>) -> Result<()> {
        if move_to == Some(id) {
            return Err(Error::Invalid("`move_to` must be another category"));
        }
        let mut tx = self.begin().await?;
        if let Some(other) = move_to {
            self.0.products().move_all(&mut tx, id, other).await?;
        }
        self.0.categories().delete(&mut tx, id).await?;
        commit(tx, ()).await
    }

    /// Returns how many products the category has.
    #[cache_transaction]
    pub async fn discount(&self, category: i64, percent: i64) -> Result<u64> {
        if !(1..=100).contains(&percent) {
            return Err(Error::Invalid("`percent` must be from 1 to 100"));
        }
        let mut tx = self.begin().await?;
        let products = self.0.products().discount(&mut tx, category, percent).await?;
        commit(tx, products).await
    }

    #[cache_transaction]
    pub async fn add_product(&self, draft: &Draft) -> Result<Product> {
        name::check(&draft.name)?;
        let mut tx = self.begin().await?;
        let product = self.0.products().insert(&mut tx, draft).await?;
        commit(tx, product).await
    }

    #[cache_transaction]
    pub async fn update_product(&self, id: i64, draft: &Draft) -> Result<Product> {
        name::check(&draft.name)?;
        let mut tx = self.begin().await?;
        let product = self.0.products().update(&mut tx, id, draft).await?;
        commit(tx, product).await
    }

    #[cache_transaction]
    pub async fn remove_product(&self, id: i64) -> Result<()> {
        let mut tx = self.begin().await?;
        self.0.products().delete(&mut tx, id).await?;
        commit(tx, ()).await
    }

    async fn begin(&self) -> Result<Tx> {
        Ok(self.0.db.pool.begin().await?)
    }
}

async fn commit<T>(tx: Tx, outcome: T) -> Result<T> {
    tx.commit().await?;
    Ok(outcome)
}
