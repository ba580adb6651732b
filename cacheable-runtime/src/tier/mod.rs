//! The second tier as the rest of the crate sees it. With the `redis` feature, `remote` supplies it.
#![cfg_attr(not(feature = "redis"), allow(dead_code))]

mod error;

use std::pin::Pin;
use std::sync::{Arc, Weak};

pub use error::RedisError;

use crate::cache::Context;
use crate::guard::Guard;
use crate::method::{Core, Method, View};
#[cfg(feature = "redis")]
pub(crate) use crate::remote::Announcement;
use crate::time::Nanos;
use crate::types::{AnyItem, AnyValue, Key, ValueRef};
use crate::write::Receipt;

/// One method's entries in Redis.
pub(crate) trait Tier<B: Key, K: Key>: Send + Sync {
    /// The text that the key goes by, or `None` if it has to stay out of Redis.
    fn text_of(&self, key: View<'_, B, K>, core: &Core) -> Option<String>;

    /// Looks up each key, and tries for the lease of each that is missing. It waits for no load.
    /// A value that is `refresh` old counts as missing, and a key without text is skipped.
    fn fetch<'a>(
        self: Arc<Self>,
        keys: &'a [Option<String>],
        refresh: Nanos,
        core: &'a Core,
    ) -> Fetch<'a>;

    /// Adds a write to `announcement`. No node is to store its target for `hold`.
    fn announce(
        &self,
        written: Written<View<'_, B, K>>,
        hold: Nanos,
        announcement: &mut Announcement,
    );

    fn share_guard(self: Arc<Self>, bound: B::Stored) -> Receipt;
    fn adopt_guard(self: Arc<Self>, bound: B::Stored, guard: Guard<K>) -> Receipt;
}

/// What `remote` and `version` ask for.
pub(crate) struct Sharing<B: Key, K: Key> {
    pub name: String,
    /// Entries that were stored under another are misses.
    pub version: String,
    pub codec: Codec,
    pub attach: Attach<B, K>,
}

/// Turns a method's items into bytes and back.
#[derive(Clone, Copy)]
pub(crate) struct Codec {
    pub encode: fn(&dyn AnyItem) -> Result<Vec<u8>, &'static str>,
    pub decode: fn(&[u8]) -> Option<Box<dyn AnyItem>>,
}

/// Gives a method its tier, if its `Cache` has one. It is told the method's label and `null_capacity`.
pub(crate) type Attach<B, K> =
    fn(&Sharing<B, K>, Weak<Method<B, K>>, &Context, &str, u64) -> Option<Arc<dyn Tier<B, K>>>;

pub(crate) enum Written<Key> {
    Key(Key),
    All,
    /// A row whose key nobody knows.
    Unknown,
}

pub(crate) type Fetch<'a> = Pin<Box<dyn Future<Output = Vec<Fetched>> + Send + 'a>>;

pub(crate) enum Fetched {
    Found(Found),
    /// Load it for the whole fleet.
    Leased(Box<dyn Lease>),
    /// Another node is loading it.
    Busy,
    /// Load it and store it nowhere, because some node's write is under way or in doubt.
    Held,
    /// Load it for this process alone.
    Skipped,
}

pub(crate) struct Found {
    pub value: AnyValue,
    pub age: Nanos,
    pub life_left: Nanos,
}

/// The right to store a key in Redis. Dropping it lets another node load.
pub(crate) trait Lease: Send + Sync {
    /// Returns at once. If Redis turns the value down, a local copy of it is dropped too.
    fn fill(self: Box<Self>, value: ValueRef<'_>, life: Nanos, has_local_copy: bool, core: &Core);
}

#[cfg(not(feature = "redis"))]
#[derive(Default)]
pub(crate) struct Announcement {}

#[cfg(not(feature = "redis"))]
impl Announcement {
    pub fn send(self) -> Receipt {
        Receipt::default()
    }
}
