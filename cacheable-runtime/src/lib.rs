//! One attribute that turns a repository method into a cache lookup, and shields its database from
//! floods of absent ids, stampedes on a hot key, and keys that all expire together.
//!
//! ```
//! use cacheable_runtime::{Cache, Table, cache_evict, cacheable};
//!
//! #[derive(Table)]
//! #[table(name = "users", by(id))]
//! struct User {
//!     id: u64,
//! }
//!
//! struct Users {
//!     cache: Cache,
//! }
//!
//! impl Users {
//!     #[cacheable(ttl = "5m", null_ttl = "30s", jitter = "5s", lock = true, reads(User { id }))]
//!     fn name(&self, id: u64) -> Option<String> {
//!         (id == 7).then(|| "Ada".to_owned()) // the query
//!     }
//!
//!     #[cache_evict(User { id })]
//!     fn rename(&self, id: u64, name: &str) {
//!         // the write
//!     }
//! }
//!
//! let users = Users { cache: Cache::new() };
//! assert_eq!(users.name(7), users.name(7));
//! assert_eq!(users.name_cache().stats().loads, 1);
//! ```
//!
//! Start at [`macro@cacheable`] for the options, [`macro@cache_evict`] for writes, and [`Handle`] for
//! everything else that can be done to a method's entries.

// Each of these imports only from those above it here, which `tests/layers.rs` checks.
mod sync;

mod types;

mod pattern;

mod reclaim;

mod table;

mod time;

mod wait;

mod stats;

mod dependency;

mod limits;

mod guard;

mod schedule;

mod shard;

mod tier;

#[cfg(feature = "redis")]
mod redis;

pub mod feed;

mod engine;

mod cache;

mod handle;

#[doc(hidden)]
#[path = "expansion/mod.rs"]
pub mod __expansion;

#[cfg(test)]
mod model;

#[cfg(test)]
extern crate self as cacheable_runtime;

#[cfg(feature = "redis")]
pub use crate::redis::{Redis, RedisBuilder, RedisCredentials};
pub use cache::{Cache, CacheBuilder, GlobalInUse, MethodControl};
pub use cacheable_macro::{Table, cache_evict, cache_transaction, cacheable};
pub use guard::{Guard, GuardError, GuardLoader, GuardReport, Integer};
pub use handle::{Handle, InvalidateOnDrop, Preload};
pub use limits::{Limits, LimitsBuilder, Unavailable};
pub use pattern::{Column, Rows, Table};
pub use schedule::{JobStatus, Schedule, ScheduledJob};
pub use stats::{Alert, AlertKind, Alerts, CacheStats, Stats};
pub use tier::{Receipt, RedisError};
pub use time::ManualClock;
pub use types::{Value, key};

/// Makes [`Rows`] of patterns, for [`Cache::invalidate`].
///
/// ```
/// # use cacheable_runtime::{Cache, Table, rows};
/// # #[derive(Table)]
/// # #[table(name = "posts", by(id, author))]
/// # struct Post { id: i64, author: i64 }
/// # let (cache, ids) = (Cache::new(), [1, 2]);
/// cache.invalidate(rows!(Post { author: 7 }, for id in ids { Post { id } }));
/// ```
#[macro_export]
macro_rules! rows {
    ($($patterns:tt)*) => {
        $crate::__expansion::rows!($crate, $($patterns)*)
    };
}
