//! Drives the real binary over HTTP. The sample product `n` is named `item-n` and costs `n` cents.

mod fleet;
mod single;
#[path = "../support/mod.rs"]
mod support;
