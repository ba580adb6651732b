//! Hides the bound key parts, so that a trait can declare a handle without knowing them.

use std::sync::Arc;

use super::key::KeyOf;
use super::write::{PatternWrite, Target};
use super::{Answered, AnyKey, AnyMethod, Method, Options};
use crate::guard::{Guard, GuardError, Scan};
use crate::shard::Freshness;
use crate::stats::Describe;
use crate::table::Item;
use crate::tier::Receipt;
use crate::time::Nanos;
use crate::types::{Key, ValueSlot, View};

/// A method's keys that share their bound parts, and the options that were read with those.
pub(crate) struct Scope<K: ?Sized> {
    pub options: Options,
    pub keys: K,
}

pub(crate) trait BoundKeys<K: Key>: Send + Sync {
    fn method(&self) -> &dyn AnyMethod;
    /// A copy, since a reference count would cost each short-lived handle more than this does a clone.
    fn duplicate(&self, options: Options) -> Box<Scope<dyn BoundKeys<K>>>;
    /// Completes a key with the bound parts.
    fn with_key(&self, key: K::View<'_>, act: &mut dyn FnMut(&dyn AnyKey));

    // These are quick enough for a second dynamic call to show.
    fn lookup(
        &self,
        key: K::View<'_>,
        now: Nanos,
        caller: Describe<'_>,
        take: &mut dyn FnMut(Item<'_>),
    ) -> Answered<()>;
    fn inspect(&self, key: K::View<'_>, look: &mut dyn FnMut(Option<Item<'_>>, Freshness));
    fn invalidate(&self, key: K::View<'_>) -> Receipt;
    fn put(&self, key: K::View<'_>, value: &mut dyn ValueSlot, options: &Options) -> Receipt;

    /// A write to all the keys of this tenant, or of every one.
    fn target(&self, is_every_tenant: bool, doubt_lasts: Nanos) -> Box<dyn Target>;
    fn start_scan(&self, guard: Guard<K>) -> Result<Box<dyn Scan<K>>, GuardError>;
    /// Shares the guard in force, or adopts a shared one of this kind. `None` without Redis.
    fn exchange_guard(&self, adopted: Option<Guard<K>>) -> Option<Receipt>;
}

struct Bound<B: Key, K: Key> {
    method: Arc<Method<B, K>>,
    parts: B::Stored,
}

impl<K: Key> Scope<dyn BoundKeys<K>> {
    #[inline]
    pub fn new<B: Key>(method: Arc<Method<B, K>>, parts: B::Stored, options: Options) -> Box<Self> {
        let options = options.for_tiers(method.core.has_tier);
        Box::new(Scope { options, keys: Bound { method, parts } })
    }

    #[inline]
    pub fn at<R>(&self, key: K::View<'_>, act: impl FnOnce(&dyn AnyKey) -> R) -> R {
        once(act, |act| self.keys.with_key(key, act))
    }
}

/// Gets a result out of a dynamic call, which can be given only an `FnMut` that returns nothing.
#[inline]
pub(super) fn once<R>(
    act: impl FnOnce(&dyn AnyKey) -> R,
    call: impl FnOnce(&mut dyn FnMut(&dyn AnyKey)),
) -> R {
    let (mut act, mut result) = (Some(act), None);
    call(&mut |key| result = act.take().map(|act| act(key)));
    result.expect("the closure is called once")
}

impl<B: Key, K: Key> Bound<B, K> {
    #[inline(always)]
    fn whole<'a, 'k: 'a>(&'a self, key: K::View<'k>) -> KeyOf<'a, B, K> {
        let key: View<'a, B, K> = (B::view(&self.parts), K::shorten(key));
        KeyOf { method: &self.method, hash: self.method.hash(key), key }
    }

    fn tenant(&self) -> Option<u32> {
        self.method.tenant_of(B::view(&self.parts), None)
    }

    fn own_parts(&self) -> B::Stored {
        B::store(B::view(&self.parts))
    }
}

impl<B: Key, K: Key> BoundKeys<K> for Bound<B, K> {
    fn method(&self) -> &dyn AnyMethod {
        &*self.method
    }

    fn duplicate(&self, options: Options) -> Box<Scope<dyn BoundKeys<K>>> {
        Scope::new(Arc::clone(&self.method), self.own_parts(), options)
    }

    fn with_key(&self, key: K::View<'_>, act: &mut dyn FnMut(&dyn AnyKey)) {
        act(&self.whole(key));
    }

    fn lookup(
        &self,
        key: K::View<'_>,
        now: Nanos,
        caller: Describe<'_>,
        take: &mut dyn FnMut(Item<'_>),
    ) -> Answered<()> {
        let KeyOf { method, hash, key } = self.whole(key);
        method.lookup(hash, key, now, caller, take)
    }

    fn inspect(&self, key: K::View<'_>, look: &mut dyn FnMut(Option<Item<'_>>, Freshness)) {
        let KeyOf { method, hash, key } = self.whole(key);
        method.inspect(hash, key, look);
    }

    fn put(&self, key: K::View<'_>, value: &mut dyn ValueSlot, options: &Options) -> Receipt {
        self.whole(key).overwrite(value, options)
    }

    fn invalidate(&self, key: K::View<'_>) -> Receipt {
        self.whole(key).invalidate()
    }

    fn target(&self, is_every_tenant: bool, doubt_lasts: Nanos) -> Box<dyn Target> {
        let core = &self.method.core;
        match self.tenant().filter(|_| !is_every_tenant) {
            None => Arc::clone(&self.method).clearing(doubt_lasts),
            tenant => {
                let patterns = [core.calls.all(tenant)].into_iter().collect();
                Box::new(PatternWrite { doubt_lasts, ..PatternWrite::new(&core.context, patterns) })
            }
        }
    }

    fn start_scan(&self, guard: Guard<K>) -> Result<Box<dyn Scan<K>>, GuardError> {
        let core = &self.method.core;
        core.enlist();
        let guards = match core.context.disabled {
            // No call ever asks these.
            true => self.method.new_guards(),
            false => Arc::clone(self.method.guards()),
        };
        let scan = Arc::clone(&guards).start_scan(B::view(&self.parts), self.tenant(), guard)?;
        self.method.tell_of_settling(&guards);
        Ok(scan)
    }

    fn exchange_guard(&self, adopted: Option<Guard<K>>) -> Option<Receipt> {
        let (tier, guards) = (self.method.tier.clone()?, Arc::clone(self.method.guards()));
        self.method.core.enlist();
        Some(match adopted {
            Some(guard) => tier.adopt_guard(guards, (self.own_parts(), self.tenant()), guard),
            None => tier.share_guard(guards, self.own_parts()),
        })
    }
}
