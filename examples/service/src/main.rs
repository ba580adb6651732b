//! A shop API for many tenants. `repositories/` is where the cache is used.

mod app;
mod config;
mod database;
mod editor;
mod error;
mod http;
mod name;
mod repositories;
mod shop;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use cacheable_runtime::Schedule;
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::app::App;
use crate::config::{Caching, Config};

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let config = Config::from_env()?;
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let app = Arc::new(App::open(&config).await?);

    // Each job stops when its handle is dropped.
    let _guards = (config.caching != Caching::Off)
        .then(|| app.clone().keep_guards_fresh(config.guard_period));
    let recorder = metrics.clone();
    let _upkeep = Schedule::every(Duration::from_secs(5)).spawn(move || {
        recorder.run_upkeep();
        Ok::<_, Infallible>(())
    });

    let listener = TcpListener::bind(config.listen).await.with_context(|| {
        format!("cannot listen on {}; set LISTEN to another address", config.listen)
    })?;
    let stop = stop_signal()?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, http::routes(app.clone(), metrics)).with_graceful_shutdown(stop).await?;

    app.cache.flush().await.context("other instances may not have heard of the last writes")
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
