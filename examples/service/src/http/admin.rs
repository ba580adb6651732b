//! The routes for operators: metrics and the deny list. Both are this instance's own.

use std::net::IpAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use cacheable_runtime::{Cache, Limits};
use metrics_exporter_prometheus::PrometheusHandle;

const DENIAL: Duration = Duration::from_secs(600);

pub fn routes(cache: Cache, limits: Limits, recorder: PrometheusHandle) -> Router {
    Router::new()
        .route("/metrics", get(metrics).with_state((cache, recorder)))
        .route("/denied/{client}", put(deny).delete(allow).with_state(limits))
}

async fn metrics(State((cache, recorder)): State<(Cache, PrometheusHandle)>) -> String {
    cache.publish_metrics();
    recorder.render()
}

async fn deny(limits: State<Limits>, Path(client): Path<IpAddr>) -> StatusCode {
    limits.deny(client, DENIAL);
    StatusCode::NO_CONTENT
}

async fn allow(limits: State<Limits>, Path(client): Path<IpAddr>) -> StatusCode {
    limits.allow(client);
    StatusCode::NO_CONTENT
}
