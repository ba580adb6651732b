//! The servers of the end-to-end test and the load test. Each stops when it is dropped.

#![allow(dead_code, unused_imports, reason = "each of the two uses a part")]

#[path = "../../../../tests/support/postgres_server.rs"]
mod postgres_server;
mod queries;
#[path = "../../../../tests/support/redis_server.rs"]
mod redis_server;
mod shop;

pub use postgres_server::Postgres;
pub use queries::{counting_postgres, product_queries};
pub use redis_server::{RedisServer, eventually};
pub use shop::{Reply, Shop};
