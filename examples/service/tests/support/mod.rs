//! The servers of the end-to-end test and the load test. Each stops when it is dropped.

#![allow(dead_code, unused_imports, reason = "each of the two uses a part")]

mod postgres;
#[path = "../../../../tests/support/redis_server.rs"]
mod redis_server;
mod shop;

pub use postgres::Postgres;
pub use redis_server::{RedisServer, eventually};
pub use shop::{Reply, Shop};
