//! The handle: what users can do to a method's entries without calling it.

mod conversions;
mod on_drop;
mod preload;

use std::fmt;

pub(crate) use conversions::Conversions;
pub use on_drop::InvalidateOnDrop;
pub use preload::Preload;

use crate::dependency::scope;
use crate::engine::write::{Target, as_one_step};
use crate::engine::{BoundKeys, Context, Method, Options, Scope, Setup};
use crate::guard::{Guard, GuardError, GuardLoader};
use crate::shard::Freshness;
use crate::shard::step::Certainty;
use crate::stats::Stats;
use crate::table::{Item, ItemType};
use crate::tier::{Receipt, RedisError};
use crate::types::{Key, Value, Whole};

/// The entries of one cached method. `#[cacheable] fn by_id` defines `by_id_cache()` to get it.
///
/// Keys are passed as the arguments are: one value, or a tuple. `K` describes them (see
/// [`key`](crate::key)), and `V` is what the method caches: its return type, or the `T` of a `Result<T, E>`.
pub struct Handle<K, V>(pub(crate) Box<Scope<dyn BoundKeys<K>>>, pub(crate) Conversions<V>);

impl<K: Key, V: Value> Handle<K, V> {
    /// A handle to nothing, for a mock of a trait that declares one.
    pub fn disabled() -> Self {
        let context = Context::disabled();
        let method =
            Method::<(), K>::new(Setup::new("disabled", ""), ItemType::of::<V>(), &context);
        Self(Scope::new(method, (), Options::DEFAULT), Conversions::of::<Whole<V, true>>())
    }

    /// Drops the key's value, null marker or stale copy. A load that is running will not be stored.
    pub fn invalidate(&self, key: K::Arg<'_>) -> Receipt {
        match scope::is_in_transaction() {
            true => self.invalidate_on_drop(key).finish(),
            false => self.0.keys.invalidate(K::view_arg(&key)),
        }
    }

    /// Invalidates the key when the result is dropped. Keep that until a transaction has ended.
    pub fn invalidate_on_drop(&self, key: K::Arg<'_>) -> InvalidateOnDrop {
        InvalidateOnDrop(vec![self.one_key(key)])
    }

    /// Invalidates every key, of every tenant, and removes the method's guards.
    pub fn clear(&self) -> Receipt {
        as_one_step(
            vec![self.0.keys.target(true, self.0.options.longest_wait())],
            Certainty::Finished,
        )
    }

    /// Stores a value as if it had just been loaded. In Redis, for other views and inside a transaction,
    /// this only invalidates the key.
    pub fn put(&self, key: K::Arg<'_>, value: V) -> Receipt {
        if scope::is_in_transaction() {
            return self.invalidate(key);
        }
        let key = K::view_arg(&key);
        self.1.store(value, |value| self.0.keys.put(key, value, &self.0.options))
    }

    /// The key's unexpired value in this process. It loads and counts nothing.
    ///
    /// A null marker is `Some` of the `None` or empty `Vec`. That of `not_found` is no value.
    pub fn peek(&self, key: K::Arg<'_>) -> Option<V> {
        let copy = || self.copy_if(K::view_arg(&key), Freshness::is_unexpired, self.1.copy);
        if scope::is_in_transaction() { None } else { copy() }
    }

    #[inline]
    pub(crate) fn copy_if<T>(
        &self,
        key: K::View<'_>,
        wanted: fn(Freshness) -> bool,
        copy: fn(Option<Item<'_>>) -> Option<T>,
    ) -> Option<T> {
        let mut value = None;
        let mut look = |item: Option<Item<'_>>, freshness| {
            value = if wanted(freshness) { copy(item) } else { None };
        };
        self.0.keys.inspect(key, &mut look);
        value
    }

    pub(crate) fn one_key(&self, key: K::Arg<'_>) -> Box<dyn Target> {
        self.0.at(K::view_arg(&key), |key| key.target(self.0.options.longest_wait()))
    }

    /// Of this handle's tenant.
    pub(crate) fn every_key(&self) -> Box<dyn Target> {
        self.0.keys.target(false, self.0.options.longest_wait())
    }

    /// Starts warming many keys. Call it before the query, so that it knows of every later write.
    pub fn preload(&self) -> Preload<K, V> {
        Preload::start(self.clone())
    }

    /// Starts building a guard. Call it before the scan, so that it knows of every later write.
    pub fn load_guard(&self, guard: Guard<K>) -> GuardLoader<K> {
        match self.1.has_null {
            true => GuardLoader(self.0.keys.start_scan(guard)),
            false => GuardLoader(Err(GuardError::NoNull)),
        }
    }

    /// Copies the guard that is in force to Redis, for other nodes to adopt. Without Redis it does
    /// nothing.
    pub fn share_guard(&self) -> Receipt {
        self.0.keys.exchange_guard(None).unwrap_or_default()
    }

    /// Puts in force a guard of this kind that another node has shared, in place of a scan. The
    /// receipt is an error if there is none that is sure to have every row; scan in that case.
    pub fn adopt_guard(&self, guard: Guard<K>) -> Receipt {
        let refuse = |why: String| Receipt::of(std::future::ready(Err(RedisError::NotShared(why))));
        if !self.1.has_null {
            return refuse(GuardError::NoNull.to_string());
        }
        self.0.keys.exchange_guard(Some(guard)).unwrap_or_else(|| {
            refuse(
                "a guard can be adopted only by a method with `remote`, on a Cache with Redis"
                    .into(),
            )
        })
    }

    /// The method's figures, for all tenants. This also frees its expired entries.
    pub fn stats(&self) -> Stats {
        self.0.keys.method().stats()
    }
}

impl<K: Key, V> Clone for Handle<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.keys.duplicate(self.0.options.clone()), self.1)
    }
}

impl<K: Key, V: Value> fmt::Debug for Handle<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.0.keys.method().core().meter.name).finish()
    }
}
