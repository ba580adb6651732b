//! What operators can see: statistics, alerts, metrics and spans.

mod alerts;
#[cfg(feature = "metrics")]
mod metrics;
mod service;
#[cfg(feature = "tracing")]
mod spans;
mod stats;
#[path = "../support/mod.rs"]
mod support;
