//! One cached method within one `Cache`.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock, Weak};

use foldhash::quality::RandomState;

use super::miss::InFlight;
use super::write::{MethodWrite, Preloads, Target};
use super::{Context, DescribeKey, Setup};
use crate::guard::Guards;
use crate::shard::Shards;
use crate::stats::{Meter, Stats};
use crate::table::{ItemType, Urgency};
use crate::tier::{Fetch, Tier, Written};
use crate::time::Nanos;
use crate::types::{Key, Stored, View};

/// Aligned, so that its reference count shares no cache line with what hits read.
#[repr(align(128))]
pub(crate) struct Method<B: Key, K: Key> {
    pub(super) shards: Shards<Stored<B, K>>,
    pub(super) hasher: RandomState,
    /// Made by the first scan, or the first write in doubt.
    pub(super) guards: OnceLock<Arc<Guards<B, K>>>,
    pub(super) tier: Option<Arc<dyn Tier<B, K>>>,
    pub(super) describe_key: Option<DescribeKey<K>>,
    pub core: Core,
}

/// The part of a method that does not depend on its types.
pub(crate) struct Core {
    pub meter: Meter,
    pub context: Context,
    pub(super) preloads: Preloads,
    pub(super) has_tier: bool,
}

/// A method, for code that need not know the types of its keys.
pub(crate) trait AnyMethod: InFlight + Send + Sync {
    fn core(&self) -> &Core;
    /// Also frees all that has expired.
    fn stats(&self) -> Stats;
    fn shards(&self) -> usize;
    /// Frees some of what has expired in one shard, and returns whether there is more.
    fn sweep(&self, shard: usize, now: Nanos) -> bool;
    /// See [`Tier::fetch`]. `None` if there is no second tier.
    fn fetch<'a>(&'a self, keys: &'a [Option<String>], refresh: Nanos) -> Option<Fetch<'a>>;
    fn keys_in_doubt(&self, now: Nanos) -> Vec<u64>;
    /// A write to every key.
    fn clearing(self: Arc<Self>, doubt_lasts: Nanos) -> Box<dyn Target>;
}

impl<B: Key, K: Key> Method<B, K> {
    pub fn new(setup: Setup<B, K>, item_type: ItemType, context: &Context) -> Arc<Self> {
        let method = Arc::new_cyclic(|this: &Weak<Self>| {
            let tier = setup.tier(this.clone(), context);
            let meter = Meter::new(setup.name, context.clock.clone(), context.alerts.clone());
            Self {
                shards: Shards::new(setup.bounds, item_type, Arc::clone(&meter.threads)),
                hasher: RandomState::default(),
                guards: OnceLock::new(),
                describe_key: setup.describe_key,
                core: Core {
                    meter,
                    context: context.clone(),
                    preloads: Preloads::default(),
                    has_tier: tier.is_some(),
                },
                tier,
            }
        });
        context.sweeper.add(Arc::<Self>::downgrade(&method), context.clock.now());
        method
    }

    #[inline(always)]
    pub fn hash(&self, key: View<'_, B, K>) -> u64 {
        self.hasher.hash_one(key)
    }

    pub(super) fn guards(&self) -> &Arc<Guards<B, K>> {
        self.guards.get_or_init(|| self.new_guards())
    }

    pub(super) fn new_guards(&self) -> Arc<Guards<B, K>> {
        let stable_hash = self.tier.as_ref().map(|tier| tier.stable_hash());
        Arc::new(Guards::new(self.hasher.clone(), self.core.meter.clock.clone(), stable_hash))
    }

    /// Frees what has been removed from a shard, and then the places that it leaves empty.
    pub(super) fn clean_up(&self, shard: usize) {
        self.shards.lock_number(shard, |shard| shard.store.reclaim(Urgency::Now));
        self.shards.lock_number(shard, |shard| shard.store.shrink());
    }
}

impl<B: Key, K: Key> AnyMethod for Method<B, K> {
    fn core(&self) -> &Core {
        &self.core
    }

    fn stats(&self) -> Stats {
        let now = self.core.meter.clock.now();
        (0..self.shards()).for_each(|shard| while self.sweep(shard, now) {});
        let mut stats = self.core.meter.counted();
        for shard in self.shards.in_use() {
            self.shards.lock_number(shard, |shard| shard.store.report(&mut stats));
        }
        if let Some(guards) = self.guards.get().filter(|_| !self.core.context.is_cut_off()) {
            (stats.guards, stats.overfilled_guards) = guards.count(now);
        }
        stats
    }

    fn shards(&self) -> usize {
        self.shards.count()
    }

    fn sweep(&self, shard: usize, now: Nanos) -> bool {
        if let Some(guards) = self.guards.get().filter(|_| shard == 0) {
            guards.sweep(now);
        }
        if !self.shards.table.is_in_use(shard) {
            return false;
        }
        let has_more = self.shards.lock_number(shard, |shard| {
            shard.store.reclaim(Urgency::Now);
            shard.store.sweep(now)
        });
        if !has_more {
            self.shards.lock_number(shard, |shard| shard.store.shrink());
        }
        has_more
    }

    fn fetch<'a>(&'a self, keys: &'a [Option<String>], refresh: Nanos) -> Option<Fetch<'a>> {
        Some(self.tier.clone()?.fetch(keys, refresh, &self.core.meter))
    }

    fn keys_in_doubt(&self, now: Nanos) -> Vec<u64> {
        let mut keys = Vec::new();
        for shard in self.shards.in_use() {
            self.shards.lock_number(shard, |shard| keys.extend(shard.holds.keys_in_doubt(now)));
        }
        keys
    }

    fn clearing(self: Arc<Self>, doubt_lasts: Nanos) -> Box<dyn Target> {
        Box::new(MethodWrite { method: self, written: Written::All, doubt_lasts })
    }
}
