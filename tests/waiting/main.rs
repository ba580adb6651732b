//! Ordinary async code waits about as long with a cache as without, and a healthy load stays one.

mod cycles;
mod deadlines;
mod failures;
mod permits;
mod pools;
mod scene;
#[path = "../support/mod.rs"]
mod support;
mod unpolled;
