//! Drives the real binary over HTTP.
//!
//! The sample product `n` is named `item-n` and costs `n` cents. Shop 1 has the first thousand, and its
//! category 1, `aisle-1`, the first hundred.

mod comparison;
mod fleet;
mod single;
#[path = "../support/mod.rs"]
mod support;
mod writes;
