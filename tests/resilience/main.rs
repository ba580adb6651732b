//! Staying up while the database is slow or down.

mod breaker;
mod database;
mod defer;
mod limits;
mod refresh;
mod stale;
#[path = "../support/mod.rs"]
mod support;
mod timeout;
mod together;
mod workers;
