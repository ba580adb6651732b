//! The handle: what users can do to a method's entries without calling it.

mod scope;

use std::fmt;
use std::marker::PhantomData;

pub(crate) use scope::{Bound, Scope};

use crate::cache::Cache;
use crate::guard::{Guard, GuardLoader};
use crate::lockfree::{ItemType, TypeKey};
use crate::method::{Options, Setup};
use crate::monitor::Stats;
use crate::store::Standing;
use crate::tier::RedisError;
use crate::types::{Key, Value};
use crate::write::{Certainty, InvalidateOnDrop, Preload, Receipt, as_one_step};

/// The entries of one cached method. `#[cacheable] fn by_id` defines `by_id_cache()` to get it.
///
/// Keys are passed as the arguments are: one value, or a tuple. `K` describes them (see
/// [`key`](crate::key)), and `V` is the `Option<T>` or `Vec<T>` that the method caches.
pub struct Handle<K, V>(pub(crate) Box<dyn Scope<K>>, pub(crate) PhantomData<fn(V) -> V>);

impl<K: Key, V: Value> Handle<K, V> {
    /// A handle to nothing, for a mock of a trait that declares one.
    pub fn disabled() -> Self {
        let (cache, setup) = (Cache::disabled(), Setup::<(), K>::new("disabled"));
        let method = cache.register(TypeKey::of::<()>(), setup, ItemType::of::<V::Item>());
        Self(Bound::scope(method.to_arc(), (), Options::DEFAULT), PhantomData)
    }

    /// Drops the key's value, null marker or stale copy. A load that is running will not be stored.
    pub fn invalidate(&self, key: K::Arg<'_>) -> Receipt {
        self.0.invalidate(K::view_arg(&key))
    }

    /// Invalidates the key when the result is dropped. Keep that until a transaction has ended.
    pub fn invalidate_on_drop(&self, key: K::Arg<'_>) -> InvalidateOnDrop {
        InvalidateOnDrop::new(self, key)
    }

    /// Invalidates every key, of every tenant, and removes the method's guards.
    pub fn clear(&self) -> Receipt {
        as_one_step(&[self.0.clearing_write()], Certainty::Finished)
    }

    /// Stores a value as if it had just been loaded. In Redis this only invalidates the key.
    pub fn put(&self, key: K::Arg<'_>, value: V) -> Receipt {
        self.0.put(K::view_arg(&key), &mut value.into_item())
    }

    /// The key's unexpired value or null marker in this process. It loads and counts nothing.
    pub fn peek(&self, key: K::Arg<'_>) -> Option<V> {
        self.copy_if(K::view_arg(&key), |standing| {
            matches!(standing, Standing::Fresh | Standing::Due)
        })
    }

    #[inline]
    pub(crate) fn copy_if(&self, key: K::View<'_>, wanted: fn(Standing) -> bool) -> Option<V> {
        let mut value = None;
        self.0.inspect(key, &mut |item, standing| {
            value = wanted(standing).then(|| {
                item.map_or_else(V::null, |item| V::from_item(item.get::<V::Item>().clone()))
            });
        });
        value
    }

    /// Starts warming many keys. Call it before the query, so that it knows of every later write.
    pub fn preload(&self) -> Preload<K, V> {
        Preload::start(self.clone())
    }

    /// Starts building a guard. Call it before the scan, so that it knows of every later write.
    pub fn load_guard(&self, guard: Guard<K>) -> GuardLoader<K> {
        GuardLoader(self.0.start_scan(guard))
    }

    /// Copies the guard that is in force to Redis, for other nodes to adopt. Without Redis it does
    /// nothing.
    pub fn share_guard(&self) -> Receipt {
        self.0.share_guard().unwrap_or_default()
    }

    /// Puts in force a guard of this kind that another node has shared, in place of a scan. The
    /// receipt is an error if there is none that is sure to have every row; scan in that case.
    pub fn adopt_guard(&self, guard: Guard<K>) -> Receipt {
        self.0.adopt_guard(guard).unwrap_or_else(|| {
            let why =
                "a guard can be adopted only by a method with `remote`, on a Cache with Redis";
            Receipt::of(std::future::ready(Err(RedisError::NotShared(why.into()))))
        })
    }

    /// The method's figures, for all tenants. This also frees its expired entries.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }
}

impl<K: Key, V> Clone for Handle<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.duplicate(), PhantomData)
    }
}

impl<K: Key, V: Value> fmt::Debug for Handle<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.0.core().name).finish()
    }
}
