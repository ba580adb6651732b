//! What is written to Redis, byte for byte. `docs/redis-format.md` describes it.

pub(super) mod entry;
mod float;
pub(super) mod key;
pub(super) mod message;
pub(super) mod names;
pub(super) mod patterns;
#[cfg(test)]
mod tests;
pub(super) mod value;

use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A number that no other node or call will pick. The standard library seeds it from the
/// operating system, where a user's own seeding cannot reach.
pub(super) fn token() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// How a guard of format `c1` numbers its keys.
pub(super) fn exact_hash(key: impl Hash) -> u64 {
    struct Chain(u64);

    impl Hasher for Chain {
        fn write(&mut self, bytes: &[u8]) {
            self.0 = xxh3_64_with_seed(bytes, self.0);
        }

        fn finish(&self) -> u64 {
            self.0
        }
    }

    let mut chain = Chain(0);
    key.hash(&mut chain);
    chain.finish()
}
