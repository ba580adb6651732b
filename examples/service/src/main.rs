//! A small shop API. `catalog/cached.rs` is where the cache is used.

mod catalog;
mod config;
mod error;
mod http;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use cacheable_runtime::{Alerts, Cache, Limits, Redis, Schedule};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::warn;

use crate::catalog::{CachedCatalog, Database};
use crate::config::Config;

/// The pool is larger than the cap on loads, so that misses cannot starve writes.
const MOST_LOADS: usize = 16;
const POOL_SIZE: u32 = 20;

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let config = Config::from_env()?;
    let metrics = PrometheusBuilder::new().install_recorder()?;

    let database = Database::open(&config.database_url, POOL_SIZE).await;
    let database = database.context("cannot set up the database of DATABASE_URL")?;
    let cache = open_cache(&config).await?;
    let limits = Limits::builder()
        .max_concurrent(MOST_LOADS)
        .max_wait(Duration::from_secs(1))
        .breaker(5, Duration::from_secs(2))
        .build();
    let catalog = CachedCatalog::new(database, cache.clone(), limits.clone(), config.ttl);

    // Each job stops when its handle is dropped.
    let _guards = config.caching.then(|| catalog.keep_guards_fresh());
    let recorder = metrics.clone();
    let _upkeep = Schedule::every(Duration::from_secs(5)).spawn(move || {
        recorder.run_upkeep();
        Ok::<_, Infallible>(())
    });

    let routes = http::products::routes(Arc::new(catalog))
        .merge(http::admin::routes(cache.clone(), limits, metrics))
        .into_make_service_with_connect_info::<SocketAddr>();
    let listener = TcpListener::bind(config.listen).await.with_context(|| {
        format!("cannot listen on {}; set LISTEN to another address", config.listen)
    })?;
    let stop = stop_signal()?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, routes).with_graceful_shutdown(stop).await?;

    cache.flush().await.context("other instances may not have heard of the last writes")
}

async fn open_cache(config: &Config) -> Result<Cache> {
    if !config.caching {
        return Ok(Cache::disabled());
    }
    let mut builder = Cache::builder().alerts(Alerts::new(|alert| warn!("{alert}")));
    if let Some(url) = &config.redis_url {
        builder = builder.redis(&Redis::open(url).context("cannot use REDIS_URL")?, "shop");
    }
    let cache = builder.build();
    if let Err(error) = cache.catch_up().await {
        warn!("starting without Redis, and using it once it answers: {error}");
    }
    Ok(cache)
}

fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
