//! The routes, and the status that each error becomes.

pub mod admin;
pub mod products;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use cacheable_runtime::Unavailable;

use crate::error::Error;

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::NameTaken => StatusCode::CONFLICT,
            Self::Refused(Unavailable::Denied) => StatusCode::FORBIDDEN,
            Self::Refused(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Database(cause) => {
                tracing::error!("{self}: {cause}");
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        (status, format!("{self}\n")).into_response()
    }
}
