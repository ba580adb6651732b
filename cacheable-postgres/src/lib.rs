//! Tells a [`Cache`](cacheable_runtime::Cache) of every change that PostgreSQL commits, whoever made
//! it. Writes then need no targets, and entries can live long.
//!
//! ```no_run
//! use cacheable_postgres::Feed;
//! use cacheable_runtime::{Cache, Table};
//!
//! #[derive(Table)]
//! #[table(name = "posts", by(id))]
//! struct Post {
//!     id: i64,
//! }
//!
//! let feed = Feed::open("postgres://cache:secret@localhost/blog")?.table::<Post>();
//! let cache = Cache::builder().feed(&feed).build();
//! feed.catch_up().wait()?; // or `.await`
//! # Ok::<(), cacheable_postgres::Problem>(())
//! ```
//!
//! It needs PostgreSQL 15 or later with `wal_level = logical`, a role with `REPLICATION`, and
//! `CREATE PUBLICATION cacheable FOR TABLE posts`. [`Feed::problems`] says what is missing.

// Each of these imports only from those above it here.
mod problem;

mod settings;

mod wire;

mod snapshot;

mod catalog;

mod control;

mod stream;

mod pending;

mod decoder;

mod status;

mod session;

mod reader;

mod catch_up;

mod feed;

pub use catch_up::CatchUp;
pub use feed::Feed;
pub use problem::{Advice, Problem, ProblemKind};

#[cfg(doctest)]
#[doc = include_str!("../postgres.md")]
mod guide {}
