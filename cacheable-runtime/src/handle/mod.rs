//! The handle: what users can do to a method's entries without calling it.

mod invalidation;
mod preload;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use invalidation::{InvalidateOnDrop, Invalidation, UnknownKey};
pub use preload::Preload;

use crate::engine::write::{Target, as_one_step};
use crate::engine::{BoundKeys, Context, Method, Options, Scope, Setup};
use crate::guard::{Guard, GuardLoader};
use crate::shard::Freshness;
use crate::shard::step::Certainty;
use crate::stats::Stats;
use crate::table::{Item, ItemType};
use crate::tier::{Announcement, Receipt, RedisError};
use crate::types::{Key, Value};

/// The entries of one cached method. `#[cacheable] fn by_id` defines `by_id_cache()` to get it.
///
/// Keys are passed as the arguments are: one value, or a tuple. `K` describes them (see
/// [`key`](crate::key)), and `V` is the `Option<T>` or `Vec<T>` that the method caches.
pub struct Handle<K, V>(
    pub(crate) Arc<Scope<dyn BoundKeys<K>>>,
    pub(crate) PhantomData<fn(V) -> V>,
);

impl<K: Key, V: Value> Handle<K, V> {
    /// A handle to nothing, for a mock of a trait that declares one.
    pub fn disabled() -> Self {
        let context = Context { disabled: true, ..Context::default() };
        let method =
            Method::<(), K>::new(Setup::new("disabled"), ItemType::of::<V::Item>(), &context);
        Self(Scope::new(method, (), Options::DEFAULT), PhantomData)
    }

    /// Drops the key's value, null marker or stale copy. A load that is running will not be stored.
    pub fn invalidate(&self, key: K::Arg<'_>) -> Receipt {
        self.0.keys.invalidate(K::view_arg(&key))
    }

    /// Invalidates the key when the result is dropped. Keep that until a transaction has ended.
    pub fn invalidate_on_drop(&self, key: K::Arg<'_>) -> InvalidateOnDrop {
        InvalidateOnDrop::new(self, key)
    }

    /// Invalidates every key, of every tenant, and removes the method's guards.
    pub fn clear(&self) -> Receipt {
        as_one_step(&[self.every_key()], Certainty::Finished, Announcement::default())
    }

    /// Stores a value as if it had just been loaded. In Redis this only invalidates the key.
    pub fn put(&self, key: K::Arg<'_>, value: V) -> Receipt {
        self.0.at(K::view_arg(&key), |key| key.put(&mut value.into_item(), &self.0.options))
    }

    /// The key's unexpired value or null marker in this process. It loads and counts nothing.
    pub fn peek(&self, key: K::Arg<'_>) -> Option<V> {
        self.copy_if(K::view_arg(&key), |freshness| {
            matches!(freshness, Freshness::Fresh | Freshness::Due)
        })
    }

    #[inline]
    pub(crate) fn copy_if(&self, key: K::View<'_>, wanted: fn(Freshness) -> bool) -> Option<V> {
        let mut value = None;
        let mut copy = |item: Option<Item<'_>>, freshness| {
            value = wanted(freshness).then(|| {
                item.map_or_else(V::null, |item| V::from_item(item.get::<V::Item>().clone()))
            });
        };
        self.0.keys.with_key(key, &mut |key| key.inspect(&mut copy));
        value
    }

    fn one_key(&self, key: K::Arg<'_>) -> Box<dyn Target> {
        self.0.at(K::view_arg(&key), |key| key.target(self.0.options.longest_wait()))
    }

    fn every_key(&self) -> Box<dyn Target> {
        self.0.keys.target(true, self.0.options.longest_wait())
    }

    fn unknown_key(&self) -> Box<dyn Target> {
        self.0.keys.target(false, self.0.options.longest_wait())
    }

    /// Starts warming many keys. Call it before the query, so that it knows of every later write.
    pub fn preload(&self) -> Preload<K, V> {
        Preload::start(self.clone())
    }

    /// Starts building a guard. Call it before the scan, so that it knows of every later write.
    pub fn load_guard(&self, guard: Guard<K>) -> GuardLoader<K> {
        GuardLoader(self.0.keys.start_scan(guard))
    }

    /// Copies the guard that is in force to Redis, for other nodes to adopt. Without Redis it does
    /// nothing.
    pub fn share_guard(&self) -> Receipt {
        self.0.keys.exchange_guard(None).unwrap_or_default()
    }

    /// Puts in force a guard of this kind that another node has shared, in place of a scan. The
    /// receipt is an error if there is none that is sure to have every row; scan in that case.
    pub fn adopt_guard(&self, guard: Guard<K>) -> Receipt {
        self.0.keys.exchange_guard(Some(guard)).unwrap_or_else(|| {
            let why =
                "a guard can be adopted only by a method with `remote`, on a Cache with Redis";
            Receipt::of(std::future::ready(Err(RedisError::NotShared(why.into()))))
        })
    }

    /// The method's figures, for all tenants. This also frees its expired entries.
    pub fn stats(&self) -> Stats {
        self.0.keys.method().stats()
    }
}

impl<K: Key, V> Clone for Handle<K, V> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), PhantomData)
    }
}

impl<K: Key, V: Value> fmt::Debug for Handle<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.0.keys.method().core().meter.name).finish()
    }
}
