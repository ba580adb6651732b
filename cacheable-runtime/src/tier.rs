//! The seam for a second tier. It holds no code yet; the tier defines it, and hooks in here:
//!
//! - `Setup::remote(name, version)` and `Options::local_ttl(duration)` in `method/options.rs`: the
//!   macro already emits both calls. Without the `redis` feature they should name the feature.
//! - Between the claim and `origin::query`, in `load/single.rs` and `load/batch.rs`. A `Ticket` can
//!   carry the lease; `Ticket::land` picks the lifetime. `Purpose` tells a refresh from a miss.
//! - Each `Receipt::default()` in `write/` and `Cache::flush`. Register a write with the tier before
//!   the local invalidation, which then revokes any fetch that began earlier.
//! - `guard/in_force.rs`, `number_of`: the number that a guard holds for a key.
//! - Counters go in `monitor/stats.rs`.
