//! One cached method within one `Cache`.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use foldhash::quality::RandomState;

use super::given::Callees;
use super::miss::InFlight;
use super::schema::HiddenSchema;
use super::write::{MethodWrite, Preloads, Target, Written};
use super::{Compare, Context, DescribeKey, Scoping, Setup};
use crate::dependency::{Dependent, Owner, Quality, scope};
use crate::guard::{Guards, Interest};
use crate::pattern::{Calls, KeyColumn, table_id};
use crate::shard::Shards;
use crate::stats::{Counter, Meter, Stats};
use crate::sync::atomic::AtomicBool;
use crate::table::{ItemType, Urgency};
use crate::tier::{Asked, Fetch, Terms, Tier};
use crate::time::{NEVER, Nanos};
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
    pub(super) schema: Option<Box<dyn HiddenSchema<B, K>>>,
    pub core: Core,
}

/// The part of a method that does not depend on its types.
pub(crate) struct Core {
    pub meter: Meter,
    pub context: Context,
    pub(super) preloads: Preloads,
    pub(super) has_tier: bool,
    pub(super) has_reads: bool,
    /// Whether a write can reach its entries without knowing their keys, so that each has to depend
    /// on its own call.
    pub(super) is_indexed: bool,
    /// Whether an entry other than the key's own may depend on one of its calls. Until then, a write
    /// of a key leaves the tracker alone.
    pub(super) has_dependents: AtomicBool,
    pub(super) callees: Callees,
    /// Whether it or its whole `Cache` is disabled.
    pub(super) is_off: std::sync::atomic::AtomicBool,
    pub(super) compare: Option<Compare>,
    pub(super) scoping: Scoping,
    pub(super) calls: Calls,
    /// What a node that has not called it, and so does not know its `remote` name, clears it by.
    pub(super) alias: Option<Calls>,
    pub(super) key_column: KeyColumn,
}

impl Core {
    /// Whether calls go straight to the body, whatever their `bypass`.
    #[inline]
    pub fn is_bypassed(&self) -> bool {
        self.is_off() || scope::is_in_transaction()
    }

    #[inline]
    pub(super) fn is_off(&self) -> bool {
        self.is_off.load(Relaxed)
    }

    /// Notes a write of its keys, and returns whether the tracker has to hear of it.
    #[inline]
    pub(super) fn note_write(&self, now: Nanos) -> bool {
        self.context.tracker.note_any_write(now);
        self.has_dependents.load(Relaxed) || self.context.recipients.need_every_write()
    }

    /// The cap on what is stored now. Hits do not ask whether the method is off, so it has to stay
    /// empty. Read this under the shard's lock.
    #[inline]
    pub(super) fn cap_while_off(&self) -> Nanos {
        if self.is_off() { 0 } else { NEVER }
    }

    /// Notes that this many calls have gone straight to the body.
    pub fn note_bypassed(&self, calls: usize) {
        self.meter.add(Counter::Bypassed, calls as u64);
        scope::spoil(Quality::Private);
    }

    /// The same, if `is_bypassed` was the reason.
    pub fn note_unused(&self, calls: usize) {
        match scope::is_in_transaction() {
            true => self.note_bypassed(calls),
            false if self.context.disabled => scope::spoil(Quality::Unsure),
            false => {
                self.meter.add(Counter::Bypassed, calls as u64);
                scope::spoil(Quality::Unsure);
            }
        }
    }
}

/// A method, for code that need not know the types of its keys.
pub(crate) trait AnyMethod: InFlight + Send + Sync {
    fn core(&self) -> &Core;
    /// Also frees all that has expired.
    fn stats(&self) -> Stats;
    /// The names of those in its `reads`.
    fn tables(&self) -> &[&'static str];
    fn shards(&self) -> usize;
    /// Frees some of what has expired in one shard, and returns whether there is more.
    fn sweep(&self, shard: usize, now: Nanos) -> bool;
    /// See [`Tier::fetch`]. `None` if there is no second tier.
    fn fetch<'a>(&'a self, keys: &'a [Option<Asked>], terms: Terms) -> Option<Fetch<'a>>;
    fn keys_in_doubt(&self, now: Nanos) -> Vec<u64>;
    /// Unlike a write, it spares the guards.
    fn drop_entries(&self);
    /// A write to every key.
    fn clearing(self: Arc<Self>, doubt_lasts: Nanos) -> Box<dyn Target>;
}

impl<B: Key, K: Key> Method<B, K> {
    pub fn new(setup: Setup<B, K>, item_type: ItemType, context: &Context) -> Arc<Self> {
        let method = Arc::new_cyclic(|this: &Weak<Self>| {
            let tier = setup.tier(this.clone(), context);
            let (calls, alias, key_column) = setup.identity(context);
            let meter = Meter::new(setup.name, context.clock.clone(), context.alerts.clone());
            let (threads, tracker) = (Arc::clone(&meter.threads), Arc::clone(&context.tracker));
            let schema = setup.schema.as_ref();
            // Other nodes' writes come without keys, as those to another view do.
            let has_keyless_writes =
                context.has_other_nodes() || schema.is_some_and(|schema| schema.has_views);
            let is_audited = context.auditor.is_some();
            Self {
                shards: Shards::new(setup.bounds, item_type, threads, tracker, this.clone())
                    .diverting_hits(is_audited),
                hasher: RandomState::default(),
                guards: OnceLock::new(),
                describe_key: setup.describe_key,
                core: Core {
                    meter,
                    context: context.clone(),
                    preloads: Preloads::default(),
                    has_tier: tier.is_some(),
                    has_reads: schema.is_some_and(|schema| schema.tables.is_some()),
                    is_indexed: has_keyless_writes
                        || schema.is_some_and(|schema| schema.tenant.is_some()),
                    // The audit hears of writes from the tracker.
                    has_dependents: AtomicBool::new(has_keyless_writes || is_audited),
                    callees: Callees::new(
                        setup.functions,
                        schema.and_then(|it| it.tables.as_ref()).is_some_and(|it| !it.is_empty()),
                    ),
                    is_off: context.disabled.into(),
                    compare: setup.compare,
                    scoping: setup.scoping,
                    calls,
                    alias,
                    key_column,
                },
                schema: setup.schema.map(|schema| Box::new(schema) as _),
                tier,
            }
        });
        context.switches.add(Arc::<Self>::clone(&method));
        method
    }

    #[inline(always)]
    pub fn hash(&self, key: View<'_, B, K>) -> u64 {
        self.hasher.hash_one(key)
    }

    pub(super) fn guards(&self) -> &Arc<Guards<B, K>> {
        self.guards.get_or_init(|| {
            let guards = self.new_guards();
            self.core.context.tracker.watch(guards.log.clone());
            guards
        })
    }

    pub(super) fn new_guards(&self) -> Arc<Guards<B, K>> {
        let interest = Interest {
            calls: self.core.calls,
            tables: self
                .core
                .has_reads
                .then(|| self.tables().iter().map(|name| table_id(name)).collect()),
            has_keyless_writes: self.has_views() || self.core.context.has_other_nodes(),
        };
        Arc::new(Guards::new(interest, self.core.meter.clock.clone(), self.core.has_tier))
    }

    /// Tells the guards, after a scan has begun, of the keys whose commits it may yet miss.
    pub(super) fn tell_of_settling(&self, guards: &Guards<B, K>) {
        let now = self.core.meter.clock.now();
        for shard in self.shards.in_use() {
            self.shards.lock_number(shard, |shard| guards.log.note_keys(shard.caps.settling(now)));
        }
    }

    /// Frees what has been removed from a shard, and then the places that it leaves empty.
    pub(super) fn clean_up(&self, shard: usize) {
        while self.shards.lock_number(shard, |shard| shard.store.release_links()) {}
        self.shards.lock_number(shard, |shard| shard.store.reclaim(Urgency::Now));
        self.shards.lock_number(shard, |shard| shard.store.shrink());
    }
}

impl<B: Key, K: Key> Dependent for Method<B, K> {
    fn invalidate(&self, shard: usize, hash: u32) {
        let has_removed = self.shards.lock_number(shard, |shard| match hash {
            Owner::WHOLE_SHARD => {
                shard.store.clear();
                shard.store.reclaim(Urgency::Now);
                true
            }
            hash => shard.store.remove_by_hash(hash),
        });
        self.core.meter.add(Counter::Invalidations, has_removed.into());
    }

    fn cap(&self, shard: usize, hash: u32, cap: RangeInclusive<Nanos>) {
        let hash = Some(hash).filter(|&hash| hash != Owner::WHOLE_SHARD);
        self.shards
            .lock_number(shard, |shard| shard.store.cap_lives(hash, || fastrand::u64(cap.clone())));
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
            (stats.guards, stats.overfilled_guards) =
                guards.count(now, |scan| self.core.can_trust_absence(scan));
        }
        stats
    }

    fn tables(&self) -> &[&'static str] {
        self.schema().and_then(|schema| schema.tables.as_deref()).unwrap_or_default()
    }

    fn shards(&self) -> usize {
        self.shards.count()
    }

    fn sweep(&self, shard: usize, now: Nanos) -> bool {
        if shard == 0 {
            self.core.context.tracker.tidy(now);
            self.core.context.auditor.as_ref().inspect(|auditor| auditor.review());
            self.guards.get().inspect(|guards| guards.sweep(now));
        }
        if !self.shards.table.is_in_use(shard) {
            return false;
        }
        let has_more = self.shards.lock_number(shard, |shard| {
            shard.store.reclaim(Urgency::Now);
            shard.caps.tidy(now);
            shard.store.sweep(now) | shard.store.release_links()
        });
        if !has_more {
            self.shards.lock_number(shard, |shard| shard.store.shrink());
        }
        has_more
    }

    fn fetch<'a>(&'a self, keys: &'a [Option<Asked>], terms: Terms) -> Option<Fetch<'a>> {
        Some(self.tier.clone()?.fetch(keys, terms, &self.core.meter))
    }

    fn keys_in_doubt(&self, now: Nanos) -> Vec<u64> {
        let mut keys = Vec::new();
        for shard in self.shards.in_use() {
            self.shards.lock_number(shard, |shard| keys.extend(shard.caps.keys_in_doubt(now)));
        }
        keys
    }

    fn drop_entries(&self) {
        self.core.preloads.void_all();
        (0..self.shards()).for_each(|shard| self.invalidate(shard, Owner::WHOLE_SHARD));
    }

    fn clearing(self: Arc<Self>, doubt_lasts: Nanos) -> Box<dyn Target> {
        let _intent =
            self.core.context.intend(|| [self.core.calls.all(None)].into_iter().collect());
        Box::new(MethodWrite { method: self, written: Written::All, doubt_lasts, _intent })
    }
}
