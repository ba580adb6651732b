//! What the engine and the second tier know of each other. With its feature, `redis` is that tier.
#![cfg_attr(not(feature = "redis"), allow(dead_code))]

mod announcement;
mod error;
mod receipt;
mod relay;

use std::pin::Pin;
use std::sync::Arc;

pub(crate) use announcement::Announcement;
#[cfg(feature = "redis")]
pub(crate) use announcement::Notice;
pub use error::RedisError;
pub use receipt::Receipt;
pub(crate) use relay::{Fleet, FleetMark, Relayed, Reported};

use crate::guard::{Guard, Guards};
use crate::pattern::Pattern;
use crate::stats::Meter;
use crate::time::Nanos;
use crate::types::{AnyValue, Key, ValueRef, View};

/// One method's entries in Redis.
pub(crate) trait Tier<B: Key, K: Key>: Send + Sync {
    /// The text that the key goes by, or `None` if it has to stay out of Redis.
    fn text_of(&self, key: View<'_, B, K>, meter: &Meter) -> Option<String>;

    /// Whether keys of this type feed `Hash` as many texts as they serialize.
    fn hashes_its_data(&self, key: View<'_, B, K>) -> bool;

    /// Looks up each key, and tries for the lease of each that is missing. It waits for no load.
    fn fetch<'a>(
        self: Arc<Self>,
        keys: &'a [Option<Asked>],
        terms: Terms,
        meter: &'a Meter,
    ) -> Fetch<'a>;

    /// Adds to the announcement of a write to a call that its key in Redis is to be emptied.
    fn announce_key(&self, key: View<'_, B, K>, has_views: bool, announcement: &mut Announcement);

    fn share_guard(self: Arc<Self>, guards: Arc<Guards<B, K>>, bound: B::Stored) -> Receipt;
    fn adopt_guard(
        self: Arc<Self>,
        guards: Arc<Guards<B, K>>,
        bound: (B::Stored, Option<u32>),
        guard: Guard<K>,
    ) -> Receipt;
}

/// The method that a tier belongs to.
pub(crate) trait Local<B: Key, K: Key>: Send + Sync {
    fn call(&self, key: View<'_, B, K>) -> Pattern;
    /// Whether every build gives the key the same hash.
    #[cfg(feature = "redis")]
    fn is_portable(&self, key: View<'_, B, K>) -> bool;
}

pub(crate) struct Asked {
    pub text: String,
    pub call: Pattern,
}

#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// A value that is this old counts as missing.
    pub refresh: Nanos,
    /// For how long a load may keep other nodes waiting.
    pub patience: Nanos,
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
    pub patterns: Vec<Pattern>,
    /// See `Basis::depth`.
    pub depth: u8,
    pub age: Nanos,
    pub life_left: Nanos,
}

/// A value that was loaded under a lease.
pub(crate) struct Loaded<'a> {
    pub value: ValueRef<'a>,
    /// `None` if it was built on another `Cache`, whose writes do not come here.
    pub patterns: Option<&'a [Pattern]>,
    pub depth: u8,
    pub life: Nanos,
    pub has_local_copy: bool,
}

/// The right to store a key in Redis. Dropping it lets another node load.
pub(crate) trait Lease: Send + Sync {
    /// Returns at once. If Redis turns the value down, a local copy of it is dropped too.
    fn fill(self: Box<Self>, loaded: Loaded<'_>, meter: &Meter);
}
