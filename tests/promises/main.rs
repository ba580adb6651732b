//! What the cache promises within one process, tested through the attribute.

#[path = "../support/mod.rs"]
mod support;

mod repo;

mod bounds;
mod expiry;
mod failure;
mod invalidation;
mod isolation;
mod no_hang;
mod one_load;

mod callbacks;
mod footprint;
mod handle;
mod layouts;
mod memory;
mod options;
#[cfg(target_os = "linux")]
mod process;
mod reference;
mod threads;
