//! The steps of a call, in the order that an expansion takes them.
//!
//! Each is a method of what the step before returned, so that after a missing bound the compiler
//! has nothing to say about the rest (see `fit`).

use std::fmt::Display;
use std::marker::PhantomData;

use super::fit::Types;
use super::run::Load;
use super::shape::{Cached, ItemOf};
use crate::cache::Cache;
use crate::dependency::{Quality, scope};
use crate::engine::miss::Single;
use crate::engine::{self, Answered, Options, Scope, Setup};
use crate::handle::{Conversions, Handle};
use crate::stats::{Counter, Describe};
use crate::table::{ArcRef, Item, ItemType, TypeKey};
use crate::time::Nanos;
use crate::types::{AnyItem, Key, Layout, View, restore_ref};

type Site<B, K> = TypeKey<engine::Method<B, K>>;

impl<B: Key, K: Key, S: Cached> Types<(B, K, S)> {
    /// `site` is a value of a type that is unique to the method and its instantiation.
    #[inline(always)]
    pub fn method<'a, Unique>(
        &self,
        cache: &'a Cache,
        _site: Unique,
        setup: impl FnOnce() -> Setup<B, K>,
    ) -> Method<'a, B, K, S> {
        let site = TypeKey::of::<(Unique, ItemOf<S>)>();
        match self.find(cache, site) {
            Some(method) => method,
            None => self.register(cache, site, setup()),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn find<'a>(&self, cache: &'a Cache, site: Site<B, K>) -> Option<Method<'a, B, K, S>> {
        Some(Method(cache.find(site)?, PhantomData))
    }

    #[inline]
    fn register<'a>(
        &self,
        cache: &'a Cache,
        site: Site<B, K>,
        setup: Setup<B, K>,
    ) -> Method<'a, B, K, S> {
        Method(cache.register(site, setup, const { ItemType::of::<ItemOf<S>>() }), PhantomData)
    }

    pub fn bypass(&self) -> Load<'static, B, K, S> {
        scope::spoil(Quality::Private);
        Load::new(None)
    }
}

/// A method's entries in a `Cache`.
pub struct Method<'a, B: Key, K: Key, S>(ArcRef<'a, engine::Method<B, K>>, PhantomData<fn() -> S>);

pub enum Lookup<R> {
    Answered(R),
    /// The key's hash, and the time.
    Missed {
        hash: (u64, Nanos),
    },
}

impl<'a, B: Key, K: Key, S: Cached> Method<'a, B, K, S> {
    #[inline]
    pub fn bypass(&self) -> Load<'static, B, K, S> {
        self.0.get().core.note_bypassed(1);
        Load::new(None)
    }

    /// The answer, for a call that is not valid.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn validate(&self, is_valid: bool, caller: Describe<'_>) -> Option<S::Returned> {
        let method = self.0.get();
        if is_valid || method.core.is_bypassed() {
            return None;
        }
        method.core.meter.count(Counter::ValidateRejections);
        method.core.meter.note_absent(&|| None, caller);
        Some(S::null())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn lookup(&self, key: View<'_, B, K>, caller: Describe<'_>) -> Lookup<S::Returned> {
        let method = self.0.get();
        let (hash, now) = (method.hash(key), method.core.meter.clock.now());
        let copy = |item: Item<'_>| S::found(item.get::<ItemOf<S>>().clone());
        match method.lookup(hash, key, now, caller, copy) {
            Answered::Item(answer) => Lookup::Answered(answer),
            Answered::Null => Lookup::Answered(S::null()),
            Answered::No => Lookup::Missed { hash: (hash, now) },
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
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
    ) -> Load<'a, B, K, S> {
        if self.0.get().core.is_bypassed() {
            self.0.get().core.note_unused(1);
            return Load::new(None);
        }
        Load::new(Some(Single::new(self.0, hash, key, options, caller)))
    }

    #[inline]
    pub fn handle(
        &self,
        bound: B::View<'_>,
        options: Options,
    ) -> Handle<K, <S::Layout as Layout>::Value> {
        Handle(
            Scope::new(self.0.to_arc(), B::store(bound), options),
            Conversions::of::<S::Layout>(),
        )
    }
}

/// Gives an item its type back, for the closure of `ttl` or `weigh`.
#[inline]
pub fn item_of<L: Layout<Item: 'static>>(_: L, item: &dyn AnyItem) -> &L::Item {
    restore_ref(item)
}

pub fn caller(caller: &(impl Display + ?Sized)) -> Option<String> {
    Some(caller.to_string())
}

pub const NO_CALLER: Describe<'static> = &|| None;
