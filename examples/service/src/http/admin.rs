//! The routes for operators. Each is about this instance alone.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use metrics_exporter_prometheus::PrometheusHandle;

use crate::app::App;

const DENIAL: Duration = Duration::from_secs(600);

pub fn routes(recorder: PrometheusHandle) -> Router<Arc<App>> {
    let metrics = |app: State<Arc<App>>| async move {
        app.cache.publish_metrics();
        recorder.render()
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/problems", get(problems))
        .route("/denied/{tenant}", put(deny).delete(allow))
}

async fn problems(app: State<Arc<App>>) -> Json<Vec<String>> {
    let of_feed = app.feed.iter().flat_map(|feed| feed.problems()).map(|it| it.to_string());
    let of_redis = app.cache.redis_problems().into_iter().map(|it| it.to_string());
    Json(of_feed.chain(of_redis).collect())
}

async fn deny(app: State<Arc<App>>, Path(tenant): Path<i64>) -> StatusCode {
    app.db.limits.deny(tenant, DENIAL);
    StatusCode::NO_CONTENT
}

async fn allow(app: State<Arc<App>>, Path(tenant): Path<i64>) -> StatusCode {
    app.db.limits.allow(tenant);
    StatusCode::NO_CONTENT
}
