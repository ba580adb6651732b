//! Keeping made-up keys off the database, and warming real ones.

mod filters;
mod preload;
mod rebuilds;
mod schedule;
#[path = "../support/mod.rs"]
mod support;
mod table;
mod validate;
mod writes;
