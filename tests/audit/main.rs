//! The audit of hits, and the control of methods by name.

#[path = "../support/mod.rs"]
mod support;

mod cost;
mod shop;

mod answers;
mod control;
mod findings;
#[cfg(feature = "redis")]
mod fleet;
mod writes;
