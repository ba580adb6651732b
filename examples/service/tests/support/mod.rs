//! The servers of the tests and the benchmarks. Each stops when it is dropped.

#![allow(dead_code, unused_imports, reason = "each binary uses a part")]

#[path = "../../../../tests/support/postgres_server.rs"]
mod postgres_server;
mod queries;
#[path = "../../../../tests/support/redis_server.rs"]
mod redis_server;
mod shop;

pub use postgres_server::Postgres;
pub use queries::{counting_postgres, product_queries};
pub use redis_server::{PATIENCE, RedisServer, eventually};
pub use shop::{Reply, Shop, draft};
