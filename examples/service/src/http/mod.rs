//! The routes, and the status that each error becomes.

mod admin;
mod extract;
mod reads;
mod writes;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use cacheable_runtime::Unavailable;
use metrics_exporter_prometheus::PrometheusHandle;

use crate::app::App;
use crate::error::Error;

pub fn routes(app: Arc<App>, metrics: PrometheusHandle) -> Router {
    let shop = reads::routes().merge(writes::routes());
    Router::new().nest("/shops/{tenant}", shop).merge(admin::routes(metrics)).with_state(app)
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::Taken => StatusCode::CONFLICT,
            Self::Forbidden | Self::Refused(Unavailable::Denied) => StatusCode::FORBIDDEN,
            Self::Refused(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Database(cause) => {
                tracing::error!("{self}: {cause}");
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        (status, format!("{self}\n")).into_response()
    }
}
