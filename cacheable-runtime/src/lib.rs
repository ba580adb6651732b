//! One attribute that turns a repository method into a cache lookup, and shields its database from
//! floods of absent ids, stampedes on a hot key, and keys that all expire together.
//!
//! ```
//! use cacheable_runtime::{Cache, cache_evict, cacheable};
//!
//! struct Users {
//!     cache: Cache,
//! }
//!
//! impl Users {
//!     #[cacheable(ttl = "5m", null_ttl = "30s", jitter = "5s", lock = true)]
//!     fn name(&self, id: u64) -> Option<String> {
//!         (id == 7).then(|| "Ada".to_owned()) // the query
//!     }
//!
//!     #[cache_evict(self.name(id))]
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

// The modules follow a call: `cache` finds the `method`, which reads its `store` and asks its
// `guard`; a miss becomes a `load`, which joins a `flight`, asks the second `tier` (which
// `remote` supplies) and passes `limits`.
mod cache;
mod flight;
mod guard;
mod handle;
mod limits;
mod load;
mod lockfree;
mod method;
#[cfg(test)]
mod model;
mod monitor;
#[cfg(feature = "redis")]
mod remote;
mod schedule;
mod store;
mod sync;
mod tier;
mod time;
mod types;
mod unwind;
mod write;

#[cfg(test)]
extern crate self as cacheable_runtime;

#[doc(hidden)]
#[path = "expansion/mod.rs"]
pub mod __expansion;

pub use cache::{Cache, CacheBuilder};
pub use cacheable_macro::{cache_evict, cacheable};
pub use guard::{Guard, GuardError, GuardLoader, GuardReport, Integer};
pub use handle::Handle;
pub use limits::{Limits, LimitsBuilder, Unavailable};
pub use monitor::{Alert, AlertKind, Alerts, CacheStats, Stats};
#[cfg(feature = "redis")]
pub use remote::Redis;
pub use schedule::{JobStatus, Schedule, ScheduledJob};
pub use tier::RedisError;
pub use time::ManualClock;
pub use types::{Value, key};
pub use write::{InvalidateOnDrop, Preload, Receipt};
