//! The routes for operators. Each is about this instance alone.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use metrics_exporter_prometheus::PrometheusHandle;

use crate::app::App;

const CATCH_UP: Duration = Duration::from_secs(1);
const DENIAL: Duration = Duration::from_secs(600);

pub fn routes(recorder: PrometheusHandle) -> Router<Arc<App>> {
    let metrics = |app: State<Arc<App>>| async move {
        app.cache.publish_metrics();
        recorder.render()
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/problems", get(problems))
        .route("/catch-up", post(catch_up))
        .route("/denied/{tenant}", put(deny).delete(allow))
}

async fn problems(app: State<Arc<App>>) -> Json<Vec<String>> {
    let of_feed = app.feed.iter().flat_map(|feed| feed.problems()).map(|it| it.to_string());
    let of_redis = app.cache.redis_problems().into_iter().map(|it| it.to_string());
    Json(of_feed.chain(of_redis).collect())
}

/// Succeeds once this instance has sent its own writes, and has heard of all that the others have sent
/// or committed.
async fn catch_up(app: State<Arc<App>>) -> StatusCode {
    let has_caught_up = match &app.feed {
        Some(feed) => feed.catch_up_within(CATCH_UP).await.is_ok(),
        None => app.cache.flush().await.is_ok() && app.cache.catch_up().await.is_ok(),
    };
    if has_caught_up { StatusCode::NO_CONTENT } else { StatusCode::SERVICE_UNAVAILABLE }
}

async fn deny(app: State<Arc<App>>, Path(tenant): Path<i64>) -> StatusCode {
    app.db.limits.deny(tenant, DENIAL);
    StatusCode::NO_CONTENT
}

async fn allow(app: State<Arc<App>>, Path(tenant): Path<i64>) -> StatusCode {
    app.db.limits.allow(tenant);
    StatusCode::NO_CONTENT
}
