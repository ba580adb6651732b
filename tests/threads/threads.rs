//! The tests that race real threads through the table, or run users' code inside it.

#![allow(dead_code, reason = "these modules use only some of `repo`")]

#[path = "../promises/callbacks.rs"]
mod callbacks;
#[path = "../promises/layouts.rs"]
mod layouts;
#[path = "../promises/repo.rs"]
mod repo;
#[path = "../writes/stress.rs"]
mod stress;
#[path = "../support/mod.rs"]
mod support;
#[path = "../promises/threads.rs"]
mod threads;
