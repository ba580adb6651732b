//! The feed against real servers, through `#[cacheable]` as users have it.

mod blog;
mod connecting;
mod outages;
#[path = "../../../tests/support/postgres_server.rs"]
mod postgres_server;
mod rows;
mod schema;
mod setup;
mod stress;
mod transactions;
#[allow(dead_code, reason = "only some of it is used here")]
#[path = "../../../tests/support/wait.rs"]
mod wait;
