//! The routes for customers.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;

use crate::catalog::{Catalog, Draft, Product};
use crate::error::{Error, Result};

type Products = State<Arc<dyn Catalog>>;
type Client = ConnectInfo<SocketAddr>;

pub fn routes(catalog: Arc<dyn Catalog>) -> Router {
    Router::new()
        .route("/products", get(by_ids).post(insert))
        .route("/products/{id}", get(by_id).put(update))
        .route("/products/named/{name}", get(by_name))
        .with_state(catalog)
}

async fn by_id(catalog: Products, client: Client, Path(id): Path<i64>) -> Result<Json<Product>> {
    found(catalog.by_id(id, client.ip()).await?)
}

async fn by_name(catalog: Products, client: Client, name: Path<String>) -> Result<Json<Product>> {
    found(catalog.by_name(&name, client.ip()).await?)
}

#[derive(Deserialize)]
struct Batch {
    ids: String,
}

/// Those of the products that exist, in the order asked for.
async fn by_ids(
    catalog: Products,
    client: Client,
    batch: Query<Batch>,
) -> Result<Json<Vec<Product>>> {
    let ids: Option<Vec<i64>> = batch.ids.split(',').map(|id| id.parse().ok()).collect();
    let ids = ids
        .filter(|ids| ids.len() <= 100)
        .ok_or(Error::Invalid("`ids` must be 1 to 100 integers, such as ids=1,2,3"))?;
    let mut products = catalog.by_ids(&ids, client.ip()).await?;
    Ok(Json(ids.iter().filter_map(|id| products.remove(id)).collect()))
}

async fn insert(
    catalog: Products,
    Json(draft): Json<Draft>,
) -> Result<(StatusCode, Json<Product>)> {
    Ok((StatusCode::CREATED, Json(catalog.insert(draft).await?)))
}

async fn update(
    catalog: Products,
    Path(id): Path<i64>,
    Json(draft): Json<Draft>,
) -> Result<Json<Product>> {
    found(catalog.update(id, draft).await?)
}

fn found(product: Option<Product>) -> Result<Json<Product>> {
    product.map(Json).ok_or(Error::NotFound)
}
