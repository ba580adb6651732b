//! What is written to Redis, byte for byte. `docs/redis-format.md` describes it.

pub(super) mod entry;
mod float;
pub(super) mod key;
pub(super) mod message;
pub(super) mod names;
#[cfg(test)]
mod tests;
pub(super) mod value;

use std::hash::{BuildHasher, RandomState};

/// A number that no other node or call will pick. The standard library seeds it from the
/// operating system, where a user's own seeding cannot reach.
pub(super) fn token() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
