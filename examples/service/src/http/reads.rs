//! The routes for customers.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;

use super::extract::{Id, Named};
use crate::app::App;
use crate::error::{Error, Result};
use crate::name;
use crate::repositories::categories::Category;
use crate::repositories::products::{Filter, Label, Product};
use crate::repositories::tenants::Tenant;
use crate::shop::{Aisle, Shop};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(tenant))
        .route("/members/{name}/may-edit", get(may_edit))
        .route("/categories", get(categories))
        .route("/aisles/{name}", get(aisle))
        .route("/products", get(page))
        .route("/products/count", get(count))
        .route("/products/batch", get(by_ids))
        .route("/products/named/{name}", get(by_name))
        .route("/products/{id}", get(by_id))
        .route("/products/{id}/label", get(label))
}

async fn tenant(shop: Shop) -> Result<Json<Tenant>> {
    shop.tenants().get().await.map(Json)
}

async fn may_edit(shop: Shop, path: Path<Named>) -> Result<Json<bool>> {
    name::check(&path.name)?;
    shop.members().may_edit(&path.name).await.map(Json)
}

async fn categories(shop: Shop) -> Result<Json<Vec<Category>>> {
    shop.categories().all().await.map(Json)
}

async fn aisle(shop: Shop, path: Path<Named>) -> Result<Json<Aisle>> {
    shop.aisle(&path.name).await.map(Json)
}

async fn page(shop: Shop, filter: Query<Filter>) -> Result<Json<Vec<Product>>> {
    shop.products().page(&filter).await.map(Json)
}

#[derive(Deserialize)]
struct Within {
    category: Option<i64>,
}

async fn count(shop: Shop, within: Query<Within>) -> Result<Json<i64>> {
    shop.products().count(within.category).await.map(Json)
}

#[derive(Deserialize)]
struct Batch {
    ids: String,
}

/// Those of the products that exist, in the order asked for.
async fn by_ids(shop: Shop, batch: Query<Batch>) -> Result<Json<Vec<Product>>> {
    let ids: Option<Vec<i64>> = batch.ids.split(',').map(|id| id.parse().ok()).collect();
    let ids = ids
        .filter(|ids| ids.len() <= 100)
        .ok_or(Error::Invalid("`ids` must be 1 to 100 integers, such as ids=1,2,3"))?;
    let mut products = shop.products().by_ids(&ids).await?;
    Ok(Json(ids.iter().filter_map(|id| products.remove(id)).collect()))
}

async fn by_name(shop: Shop, path: Path<Named>) -> Result<Json<Product>> {
    shop.products().by_name(&path.name).await.map(Json)
}

async fn by_id(shop: Shop, path: Path<Id>) -> Result<Json<Product>> {
    shop.products().by_id(path.id).await.map(Json)
}

async fn label(shop: Shop, path: Path<Id>) -> Result<Json<Label>> {
    shop.products().label(path.id).await.map(Json)
}
