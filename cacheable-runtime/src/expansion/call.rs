//! The steps of a call, in the order that an expansion takes them.
//!
//! Each is a method of what the step before returned, so that after a missing bound the compiler
//! has nothing to say about the rest (see `fit`).

use std::fmt::Display;
use std::marker::PhantomData;

use super::fit::Types;
use super::run::Load;
use crate::cache::Cache;
use crate::engine::miss::Single;
use crate::engine::{self, Answered, Options, Scope, Setup};
use crate::handle::Handle;
use crate::stats::{Counter, Describe};
use crate::table::{ArcRef, Item, ItemType, TypeKey};
use crate::time::Nanos;
use crate::types::{Answer, AnyItem, Key, Nullable, Value, View, restore_ref};

/// A return type, and what is cached of it.
pub trait Returned: Answer<Value: Value> {}

impl<R: Answer<Value: Value>> Returned for R {}

type ItemOf<R> = <<R as Answer>::Value as Nullable>::Item;

impl<B: Key, K: Key, R: Returned> Types<(B, K, R)> {
    /// `site` is a value of a type that is unique to the method and its instantiation.
    #[inline(always)]
    pub fn method<'a, Site>(
        &self,
        cache: &'a Cache,
        _site: Site,
        setup: impl FnOnce() -> Setup<B, K>,
    ) -> Method<'a, B, K, R> {
        let site = TypeKey::of::<(Site, R::Value)>();
        let method = match cache.method(site) {
            Some(method) => method,
            None => cache.register(site, setup(), const { ItemType::of::<ItemOf<R>>() }),
        };
        Method(method, PhantomData)
    }

    pub fn bypass(&self) -> Load<'static, B, K, R> {
        Load::new(None)
    }
}

/// A method's entries in a `Cache`.
pub struct Method<'a, B: Key, K: Key, R>(ArcRef<'a, engine::Method<B, K>>, PhantomData<fn() -> R>);

pub enum Lookup<R> {
    Answered(R),
    /// The key's hash, and the time.
    Missed {
        hash: (u64, Nanos),
    },
}

impl<'a, B: Key, K: Key, R: Returned> Method<'a, B, K, R> {
    /// The answer, for a call that is not valid.
    #[inline(always)]
    pub fn validate(&self, is_valid: bool, caller: Describe<'_>) -> Option<R> {
        let method = self.0.get();
        if is_valid || method.core.context.disabled {
            return None;
        }
        method.core.meter.count(Counter::ValidateRejections);
        method.core.meter.note_absent(&|| None, caller);
        Some(R::from_result(Ok(Value::null())))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn lookup(&self, key: View<'_, B, K>, caller: Describe<'_>) -> Lookup<R> {
        let method = self.0.get();
        let (hash, now) = (method.hash(key), method.core.meter.clock.now());
        let copy =
            |item: Item<'_>| R::from_result(Ok(Value::from_item(item.get::<ItemOf<R>>().clone())));
        match method.lookup(hash, key, now, caller, copy) {
            Answered::Item(answer) => Lookup::Answered(answer),
            Answered::Null => Lookup::Answered(R::from_result(Ok(Value::null()))),
            Answered::No => Lookup::Missed { hash: (hash, now) },
        }
    }

    #[inline(always)]
    pub fn options(&self) -> Options {
        Options::DEFAULT
    }

    #[inline]
    pub fn miss(
        &self,
        hash: (u64, Nanos),
        key: View<'_, B, K>,
        options: Options,
        caller: Describe<'_>,
    ) -> Load<'a, B, K, R> {
        if self.0.get().core.context.disabled {
            return Load::new(None);
        }
        Load::new(Some(Single::new(self.0, hash, key, options, caller)))
    }

    #[inline]
    pub fn handle(&self, bound: B::View<'_>, options: Options) -> Handle<K, R::Value> {
        Handle(Scope::new(self.0.to_arc(), B::store(bound), options), PhantomData)
    }
}

/// Gives an item its type back, for the closure of `ttl` or `weigh`.
#[inline]
pub fn item_of<V: Value>(item: &dyn AnyItem) -> &V::Item {
    restore_ref(item)
}

pub fn caller(caller: &(impl Display + ?Sized)) -> Option<String> {
    Some(caller.to_string())
}

pub const NO_CALLER: Describe<'static> = &|| None;
