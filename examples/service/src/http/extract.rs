//! Finds a request's shop and user. A handler that takes an `Editor` runs only for one.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use serde::Deserialize;

use crate::app::App;
use crate::editor::Editor;
use crate::error::{Error, Result};
use crate::name;
use crate::shop::Shop;

/// The `{id}` of a path.
#[derive(Deserialize)]
pub struct Id {
    pub id: i64,
}

/// The `{name}` of a path, or a body that has only that.
#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

/// The login in `x-user`, as a gateway would set it.
pub struct User(pub String);

impl FromRequestParts<Arc<App>> for User {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Result<Self> {
        let login = parts.headers.get("x-user").and_then(|login| login.to_str().ok());
        Ok(Self(login.filter(|login| name::can_exist(login)).ok_or(Error::Forbidden)?.to_owned()))
    }
}

impl FromRequestParts<Arc<App>> for Shop {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Params {
            tenant: i64,
        }
        let params = Path::<Params>::from_request_parts(parts, app).await;
        Ok(app.shop(params.map_err(|_| Error::NotFound)?.tenant))
    }
}

impl FromRequestParts<Arc<App>> for Editor {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let User(login) = User::from_request_parts(parts, app).await?;
        let shop = Shop::from_request_parts(parts, app).await?;
        match shop.members().may_edit(&login).await? {
            true => Ok(app.editor(shop.tenant)),
            false => Err(Error::Forbidden),
        }
    }
}
