//! The feed against real servers, through `#[cacheable]` as users have it.

mod blog;
mod connecting;
mod outages;
#[path = "../../../tests/support/postgres_server.rs"]
mod postgres_server;
#[path = "../../../tests/support/redis_server.rs"]
mod redis_server;
mod rows;
mod schema;
mod setup;
mod stress;
mod transactions;
