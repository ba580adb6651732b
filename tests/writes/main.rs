//! Writes and batches, tested through the attributes.

#[path = "../support/mod.rs"]
mod support;

mod table;

mod batches;
mod evict;
mod stress;
mod transactions;
