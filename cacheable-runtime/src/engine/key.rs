//! One key of one method, and all that can be done with it other than a hit.

use std::sync::{Arc, Weak};

use super::miss::{Claim, Need};
use super::write::{MethodWrite, PreloadId, Target, Written};
use super::{AnyMethod, Core, Method, Options};
use crate::pattern::{Pattern, Patterns};
use crate::shard::{Aging, Candidate, Freshness};
use crate::table::Item;
use crate::tier::Asked;
use crate::tier::Local;
use crate::time::Nanos;
use crate::types::{AnyValue, Key, Stored, ValueRef, ValueSlot, View, copy_of};

/// A key whose type is forgotten, so that the code above this is compiled only once.
pub(crate) trait AnyKey {
    fn core(&self) -> &Core;
    fn method(&self) -> Weak<dyn AnyMethod>;
    /// The key as an alert shows it.
    fn describe(&self) -> Option<String>;
    /// What to ask Redis for, if the key can go there.
    fn asked(&self) -> Option<Asked>;
    fn call(&self) -> Pattern;
    fn own_patterns(&self, value: ValueRef<'_>) -> Patterns;
    /// Shows `look` the entry's item, if it is not null, and its freshness. Nothing is counted.
    fn inspect(&self, look: &mut dyn FnMut(Option<Item<'_>>, Freshness));
    /// Whether a guard knows that the key has no row.
    fn is_ruled_out(&self) -> bool;

    /// Starts or joins the key's flight.
    fn claim(&self, caller: &Candidate, need: Need, lock: bool) -> Claim;
    /// Changes the entry's refresh schedule, if it has one.
    fn change_aging(&self, change: &mut dyn FnMut(&mut Aging));
    /// Changes the time until which `defer` queues no other job for the key.
    fn change_deferral(&self, change: &mut dyn FnMut(&mut Option<Nanos>));

    /// Returns whether the row was stored.
    fn preload(&self, id: PreloadId, value: &mut dyn ValueSlot, options: &Options) -> bool;
    /// Drops an entry that an audit has found to differ.
    fn correct(&self);
    /// A write to the key, for later.
    fn target(&self, doubt_lasts: Nanos) -> Box<dyn Target>;
}

impl dyn AnyKey + '_ {
    /// A copy of the key's value, however old.
    pub fn copy(&self) -> Option<(AnyValue, Freshness)> {
        let mut copy = None;
        self.inspect(&mut |item, freshness| {
            copy = Some((copy_of(item.map(Item::as_any)), freshness))
        });
        copy
    }
}

pub(super) struct KeyOf<'a, B: Key, K: Key> {
    pub method: &'a Arc<Method<B, K>>,
    pub hash: u64,
    pub key: View<'a, B, K>,
}

impl<B: Key, K: Key> AnyKey for KeyOf<'_, B, K> {
    fn core(&self) -> &Core {
        &self.method.core
    }

    fn method(&self) -> Weak<dyn AnyMethod> {
        Arc::<Method<B, K>>::downgrade(self.method)
    }

    fn describe(&self) -> Option<String> {
        self.method.describe(self.key.1)
    }

    fn asked(&self) -> Option<Asked> {
        let text = self.method.tier.as_ref()?.text_of(self.key, &self.core().meter)?;
        Some(Asked { text, call: self.call() })
    }

    fn call(&self) -> Pattern {
        self.method.call(self.key)
    }

    fn own_patterns(&self, value: ValueRef<'_>) -> Patterns {
        self.method.own_patterns(self.key, value)
    }

    fn inspect(&self, look: &mut dyn FnMut(Option<Item<'_>>, Freshness)) {
        self.method.inspect(self.hash, self.key, look);
    }

    fn is_ruled_out(&self) -> bool {
        let (method, now) = (self.method, self.core().meter.clock.now());
        method.guards.get().is_some_and(|guards| method.is_ruled_out(guards, self.key, now))
    }

    fn claim(&self, caller: &Candidate, need: Need, lock: bool) -> Claim {
        self.start_or_join(caller, need, lock)
    }

    fn change_aging(&self, change: &mut dyn FnMut(&mut Aging)) {
        self.method.shards.lock(self.hash, |shard| {
            if let Some(entry) = shard.store.find(self.hash, |stored| self.matches(stored)) {
                shard.store.change_aging(entry, change);
            }
        });
    }

    fn change_deferral(&self, change: &mut dyn FnMut(&mut Option<Nanos>)) {
        self.method.shards.lock(self.hash, |shard| {
            let mut until = shard.deferred.remove(&self.hash);
            change(&mut until);
            shard.deferred.extend(until.map(|until| (self.hash, until)));
        });
    }

    fn preload(&self, id: PreloadId, value: &mut dyn ValueSlot, options: &Options) -> bool {
        self.warm(id, value, options)
    }

    fn correct(&self) {
        self.invalidate_as(self.call().into_correction());
    }

    fn target(&self, doubt_lasts: Nanos) -> Box<dyn Target> {
        let _intent = self.core().context.intend(|| [self.call()].into_iter().collect());
        let written = Written::Key(Arc::new(<(B, K)>::store(self.key)));
        Box::new(MethodWrite { method: Arc::clone(self.method), written, doubt_lasts, _intent })
    }
}

impl<B: Key, K: Key> KeyOf<'_, B, K> {
    #[inline(always)]
    pub fn matches(&self, stored: &Stored<B, K>) -> bool {
        <(B, K)>::matches(self.key, stored)
    }
}
