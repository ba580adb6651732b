//! The routes for editors.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{post, put};
use axum::{Json, Router};
use serde::Deserialize;

use super::extract::{Id, Named, User};
use crate::app::App;
use crate::editor::Editor;
use crate::error::Result;
use crate::repositories::categories::Category;
use crate::repositories::members::{Member, Role};
use crate::repositories::products::{Draft, Product};
use crate::repositories::tenants::Tenant;

type Created<T> = (StatusCode, Json<T>);

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", post(open_shop).delete(close_shop))
        .route("/members/{name}", put(set_role))
        .route("/categories", post(add_category))
        .route("/categories/{id}", put(rename_category).delete(remove_category))
        .route("/categories/{id}/discount", post(discount))
        .route("/products", post(add_product))
        .route("/products/{id}", put(update_product).delete(remove_product))
}

/// Anyone may open a shop, and becomes its first editor.
async fn open_shop(
    app: State<Arc<App>>,
    User(founder): User,
    Path(tenant): Path<i64>,
    body: Json<Named>,
) -> Result<Created<Tenant>> {
    app.editor(tenant).open_shop(&body.name, &founder).await.map(created)
}

async fn close_shop(editor: Editor) -> Result<StatusCode> {
    editor.close_shop().await.map(no_content)
}

#[derive(Deserialize)]
struct Appointment {
    role: Role,
}

async fn set_role(
    editor: Editor,
    path: Path<Named>,
    body: Json<Appointment>,
) -> Result<Json<Member>> {
    editor.set_role(&path.name, body.role).await.map(Json)
}

async fn add_category(editor: Editor, body: Json<Named>) -> Result<Created<Category>> {
    editor.add_category(&body.name).await.map(created)
}

async fn rename_category(
    editor: Editor,
    path: Path<Id>,
    body: Json<Named>,
) -> Result<Json<Category>> {
    editor.rename_category(path.id, &body.name).await.map(Json)
}

#[derive(Deserialize)]
struct Removal {
    move_to: Option<i64>,
}

async fn remove_category(
    editor: Editor,
    path: Path<Id>,
    removal: Query<Removal>,
) -> Result<StatusCode> {
    editor.remove_category(path.id, removal.move_to).await.map(no_content)
}

#[derive(Deserialize)]
struct Discount {
    percent: i64,
}

async fn discount(editor: Editor, path: Path<Id>, body: Json<Discount>) -> Result<Json<u64>> {
    editor.discount(path.id, body.percent).await.map(Json)
}

async fn add_product(editor: Editor, draft: Json<Draft>) -> Result<Created<Product>> {
    editor.add_product(&draft).await.map(created)
}

async fn update_product(
    editor: Editor,
    path: Path<Id>,
    draft: Json<Draft>,
) -> Result<Json<Product>> {
    editor.update_product(path.id, &draft).await.map(Json)
}

async fn remove_product(editor: Editor, path: Path<Id>) -> Result<StatusCode> {
    editor.remove_product(path.id).await.map(no_content)
}

fn created<T>(row: T) -> Created<T> {
    (StatusCode::CREATED, Json(row))
}

fn no_content((): ()) -> StatusCode {
    StatusCode::NO_CONTENT
}
