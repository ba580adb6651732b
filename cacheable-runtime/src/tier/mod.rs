//! What the engine and the second tier know of each other. With its feature, `redis` is that tier.
#![cfg_attr(not(feature = "redis"), allow(dead_code))]

mod announcement;
mod error;
mod receipt;

use std::pin::Pin;
use std::sync::Arc;

pub(crate) use announcement::Announcement;
#[cfg(feature = "redis")]
pub(crate) use announcement::Notice;
pub use error::RedisError;
pub use receipt::Receipt;

use crate::guard::{Guard, Guards};
use crate::shard::step::Write;
use crate::stats::Meter;
use crate::time::Nanos;
use crate::types::{AnyValue, Key, Stored, ValueRef, View};

/// One method's entries in Redis.
pub(crate) trait Tier<B: Key, K: Key>: Send + Sync {
    /// The text that the key goes by, or `None` if it has to stay out of Redis.
    fn text_of(&self, key: View<'_, B, K>, meter: &Meter) -> Option<String>;

    /// Looks up each key, and tries for the lease of each that is missing. It waits for no load.
    /// A value that is `refresh` old counts as missing, and a key without text is skipped.
    fn fetch<'a>(
        self: Arc<Self>,
        keys: &'a [Option<String>],
        refresh: Nanos,
        meter: &'a Meter,
    ) -> Fetch<'a>;

    /// Adds a write to `announcement`. No node is to store what it reaches for `hold`.
    fn announce(&self, written: &Written<B, K>, hold: Nanos, announcement: &mut Announcement);
    fn announce_key(&self, key: View<'_, B, K>, hold: Nanos, announcement: &mut Announcement);

    fn share_guard(self: Arc<Self>, guards: Arc<Guards<B, K>>, bound: B::Stored) -> Receipt;
    fn adopt_guard(
        self: Arc<Self>,
        guards: Arc<Guards<B, K>>,
        bound: (B::Stored, Option<u32>),
        guard: Guard<K>,
    ) -> Receipt;
}

/// One method's entries in this process, which other nodes' writes have to reach.
pub(crate) trait Local<B: Key, K: Key>: Send + Sync {
    fn write(self: Arc<Self>, written: Written<B, K>, doubt_lasts: Nanos) -> Box<dyn Write>;
}

pub(crate) enum Written<B: Key, K: Key> {
    Key(Arc<Stored<B, K>>),
    All,
}

pub(crate) type Fetch<'a> = Pin<Box<dyn Future<Output = Vec<Fetched>> + Send + 'a>>;

pub(crate) enum Fetched {
    Found(SharedEntry),
    /// Load it for the whole fleet.
    Leased(Box<dyn Lease>),
    /// Another node is loading it.
    Busy,
    /// Load it and store it nowhere, because some node's write is under way or in doubt.
    Held,
    /// Load it for this process alone.
    Skipped,
}

pub(crate) struct SharedEntry {
    pub value: AnyValue,
    pub age: Nanos,
    pub life_left: Nanos,
}

/// The right to store a key in Redis. Dropping it lets another node load.
pub(crate) trait Lease: Send + Sync {
    /// Returns at once. If Redis turns the value down, a local copy of it is dropped too.
    fn fill(self: Box<Self>, value: ValueRef<'_>, life: Nanos, has_local_copy: bool, meter: &Meter);
}
