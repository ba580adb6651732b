//! One shard's entries, kept within their bounds and lifetimes.

mod column;
mod expiry;
mod lifetime;
mod room;

use std::any::Any;
use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;

use column::Column;
use expiry::Expiry;
pub(crate) use lifetime::{Aging, Freshness, Lifetime};

use super::capacity::{Capacity, Shortfall};
use super::policy::{Kind, MAX_USES, Policy};
use crate::stats::Stats;
use crate::table::{Header, NewEntry, ShortHash, Urgency, Writer};
use crate::time::Nanos;
use crate::types::key::size_of_key;
use crate::types::{Key, ValueSlot};

/// How many blocks of entries one operation searches for expired ones, to keep the lock brief.
const SWEEP_LIMIT: usize = 64;

/// However small the cache, this many removals share a heavy fence.
const MIN_REMOVALS_PER_BATCH: usize = 16;

impl Header {
    /// All that a hit does for eviction. A hot entry is not written to at all.
    #[inline(always)]
    pub fn touch(&self) {
        let uses = self.uses.load(Relaxed);
        if uses < MAX_USES {
            self.uses.store(uses + 1, Relaxed);
        }
    }
}

/// How to keep a value.
#[derive(Clone, Copy)]
pub(crate) struct Retention {
    pub now: Nanos,
    pub lifetime: Lifetime,
    pub weight: u64,
    pub is_null: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Insertion {
    Stored,
    /// The value alone outweighs the bound.
    TooHeavy,
    NotStored,
}

/// The figures for values, or for null markers.
#[derive(Clone, Copy, Default)]
struct Totals {
    weight: u64,
    /// Room that the shard has been given and is not using.
    slack: u64,
    count: u32,
    /// Weight that is removed but maybe not freed. Entries that weigh 1 are only counted, by the table.
    removed_weight: u32,
}

/// What a store knows of its entries, beyond the entries themselves.
#[repr(C)]
pub(super) struct Ledger {
    totals: [Totals; 2],
    evictions: u64,
    policy: Policy,
    expiry: Expiry,
    /// Only of the entries that weigh more than 1.
    weights: Column<NonZeroU32>,
    aging: Column<Aging>,
    expirations: u64,
    /// The end of the ids, and the number of entries, when memory was last given back.
    shrunk_to: (u32, usize),
}

impl Ledger {
    pub fn new(capacity: &Capacity) -> Self {
        Self {
            totals: Default::default(),
            evictions: 0,
            policy: Policy::new(capacity.budget(Kind::Value).share),
            expiry: Expiry::default(),
            weights: Column::default(),
            aging: Column::default(),
            expirations: 0,
            shrunk_to: (0, 0),
        }
    }
}

pub(crate) struct Store<'a> {
    pub(super) table: Writer<'a>,
    pub(super) ledger: &'a mut Ledger,
    pub(super) capacity: &'a Capacity,
}

/// An entry that is about to be stored.
struct New<'a> {
    hash: u64,
    key: &'a mut dyn Any,
    value: &'a mut dyn ValueSlot,
    retention: &'a Retention,
    /// What it counts for, once that is known.
    weight: u32,
}

#[inline(always)]
fn live<'a>(table: &'a Writer<'_>, id: u32) -> &'a Header {
    table.get(id).expect("the id is a live entry's").header()
}

#[inline(always)]
fn weight_of(weights: &Column<NonZeroU32>, id: u32) -> u32 {
    weights.get(id).map_or(1, |weight| weight.get())
}

/// The policy wants all 32 bits.
#[inline(always)]
fn spread(hash: ShortHash) -> u32 {
    hash.bits() << 2 | (hash.bits() >> 14 & 3)
}

#[inline]
fn kind_of(is_null: bool) -> Kind {
    if is_null { Kind::Null } else { Kind::Value }
}

impl Store<'_> {
    #[inline(always)]
    pub fn find<K: Any>(&self, hash: u64, matches: impl Fn(&K) -> bool) -> Option<u32> {
        self.table.find(hash, matches)
    }

    pub fn freshness(&self, id: u32, now: Nanos) -> Freshness {
        match self.ledger.aging.get(id) {
            Some(aging) => aging.freshness(now),
            None if now < live(&self.table, id).fresh_until.load(Relaxed) => Freshness::Fresh,
            None => Freshness::Gone,
        }
    }

    /// Does nothing to an entry without `refresh` or `stale`.
    pub fn change_aging(&mut self, id: u32, change: impl FnOnce(&mut Aging)) {
        if let Some(aging) = self.ledger.aging.get_mut(id) {
            change(aging);
            live(&self.table, id).fresh_until.store(aging.lifetime.fresh_until(), Relaxed);
        }
    }

    /// Makes `value` the key's entry, or without a `retention` that fits leaves the key with none. What is
    /// not stored stays with the caller, to be dropped outside the lock.
    ///
    /// With `may_ask`, it may instead change nothing and ask for room from other shards.
    #[inline(always)]
    pub fn insert<S: Key>(
        &mut self,
        hash: u64,
        key: &mut Option<S::Stored>,
        value: &mut dyn ValueSlot,
        retention: Option<&Retention>,
        may_ask: bool,
    ) -> Result<Insertion, Shortfall> {
        let Some(view) = key.as_ref().map(S::view) else { return Ok(Insertion::NotStored) };
        let old = self.find(hash, |stored| S::matches(view, stored));
        let Some(retention) = retention else { return Ok(self.refuse(old, Insertion::NotStored)) };
        let key_bytes = size_of_key(view).unwrap_or(u32::MAX);
        self.insert_new(old, New { hash, key, value, retention, weight: 0 }, key_bytes, may_ask)
    }

    fn insert_new(
        &mut self,
        old: Option<u32>,
        mut new: New<'_>,
        key_bytes: u32,
        may_ask: bool,
    ) -> Result<Insertion, Shortfall> {
        let (retention, kind) = (new.retention, kind_of(new.retention.is_null));
        if !self.table.has_room() {
            return Ok(self.refuse(old, Insertion::NotStored));
        }
        let Some(weight) = self.capacity.charge(kind, retention.weight, key_bytes) else {
            let why = if retention.is_null { Insertion::NotStored } else { Insertion::TooHeavy };
            return Ok(self.refuse(old, why));
        };
        new.weight = weight;
        if let Some(old) = old {
            return self.replace(old, new, may_ask);
        }
        // Expired entries go first.
        self.sweep(retention.now);
        if !self.can_make_room(kind, weight.into(), 0, may_ask)? {
            return Ok(self.refuse(None, Insertion::NotStored));
        }
        self.evict_and_add(new, None);
        Ok(Insertion::Stored)
    }

    /// `old` stays in the table until the new entry takes its slot, so that no reader misses both.
    #[inline(never)]
    fn replace(&mut self, old: u32, new: New<'_>, may_ask: bool) -> Result<Insertion, Shortfall> {
        let (kind, now, weight) = (kind_of(new.retention.is_null), new.retention.now, new.weight);
        let (old_kind, old_weight) = (self.kind(old), weight_of(&self.ledger.weights, old));
        // A value that grew may need room, and must not be evicted to make it.
        if (kind, old_kind) == (Kind::Value, Kind::Value) && weight <= old_weight {
            let uses = live(&self.table, old).uses.load(Relaxed);
            self.release(old, kind);
            let id = self.add(new, Some(old));
            live(&self.table, id).uses.store(uses, Relaxed);
            self.ledger.policy.replace(old, id, old_weight, weight);
            self.sweep(now);
            self.finish_change();
            return Ok(Insertion::Stored);
        }
        self.sweep(now);
        let old = self.table.get(old).map(|_| old);
        let credit = old.filter(|_| old_kind == kind).map_or(0, |_| old_weight.into());
        if !self.can_make_room(kind, weight.into(), credit, may_ask)? {
            return Ok(self.refuse(old, Insertion::NotStored));
        }
        old.into_iter().for_each(|old| self.forget(old));
        self.evict_and_add(new, old);
        Ok(Insertion::Stored)
    }

    /// Evicts until a new entry fits, and adds it at the start of the eviction order.
    #[inline(always)]
    fn evict_and_add(&mut self, new: New<'_>, replaced: Option<u32>) {
        let (kind, hash, weight) = (kind_of(new.retention.is_null), new.hash, new.weight);
        while self.ledger.totals[kind as usize].slack < weight.into() {
            self.evict(kind);
        }
        let id = self.add(new, replaced);
        self.ledger.policy.insert(id, spread(ShortHash::of(hash)), weight, kind);
        self.finish_change();
    }

    #[inline(always)]
    fn add(&mut self, new: New<'_>, replaced: Option<u32>) -> u32 {
        let New { hash, key, value, retention, weight } = new;
        let fresh_until = retention.lifetime.fresh_until();
        let id = self.table.insert(NewEntry { hash, key, value, fresh_until }, replaced);
        let ledger = &mut *self.ledger;
        ledger.weights.set(id, NonZeroU32::new(weight).filter(|_| weight > 1));
        ledger.aging.set(id, Aging::of(retention.lifetime));
        ledger.expiry.note(id, retention.lifetime.discard_at);
        let totals = &mut ledger.totals[kind_of(retention.is_null) as usize];
        totals.slack -= u64::from(weight);
        totals.weight += u64::from(weight);
        totals.count += 1;
        id
    }

    #[inline]
    fn kind(&self, id: u32) -> Kind {
        kind_of(live(&self.table, id).is_null())
    }

    #[inline(never)]
    fn refuse(&mut self, old: Option<u32>, why: Insertion) -> Insertion {
        old.into_iter().for_each(|old| self.remove(old));
        self.finish_change();
        why
    }

    pub fn remove(&mut self, id: u32) {
        self.forget(id);
        self.table.remove(id);
        self.finish_change();
    }

    /// Takes an entry out of the eviction order and the totals.
    #[inline]
    fn forget(&mut self, id: u32) {
        let weight = self.release(id, self.kind(id));
        self.ledger.policy.remove(id, spread(live(&self.table, id).hash()), weight);
    }

    /// Turns an entry's weight, which it returns, into slack.
    #[inline(always)]
    fn release(&mut self, id: u32, kind: Kind) -> u32 {
        let weight = weight_of(&self.ledger.weights, id);
        let totals = &mut self.ledger.totals[kind as usize];
        totals.count -= 1;
        totals.weight -= u64::from(weight);
        totals.slack += u64::from(weight);
        totals.removed_weight = totals.removed_weight.saturating_add(weight - 1);
        weight
    }

    /// Ends a change: gives back unused room, and has removed entries freed if enough have gathered.
    #[inline(always)]
    pub(super) fn finish_change(&mut self) {
        // Entries that own memory must not pile up beside a small cache.
        let tolerated = if self.table.needs_drop() { self.table.len() / 16 } else { usize::MAX };
        let batch = self.capacity.removals_per_batch.min(tolerated).max(MIN_REMOVALS_PER_BATCH);
        let mut urgency = (self.table.recent_removals() >= batch)
            .then_some(if tolerated < batch / 2 { Urgency::Now } else { Urgency::Batch });
        for kind in [Kind::Value, Kind::Null] {
            let totals = &mut self.ledger.totals[kind as usize];
            if totals.slack > 0 || totals.removed_weight > 0 {
                let budget = self.capacity.budget(kind);
                budget.collect(&mut totals.slack);
                if u64::from(totals.removed_weight) > (budget.share / 16).min(1 << 30) {
                    urgency = Some(Urgency::Now);
                }
            }
        }
        if let Some(urgency) = urgency {
            self.reclaim(urgency);
        }
    }

    /// Has removed entries freed once the lock is released.
    pub fn reclaim(&mut self, urgency: Urgency) {
        self.ledger.totals.iter_mut().for_each(|totals| totals.removed_weight = 0);
        self.table.reclaim(urgency);
    }

    /// Removes some expired entries, and returns whether there may be more.
    #[inline(always)]
    pub fn sweep(&mut self, now: Nanos) -> bool {
        self.ledger.expiry.is_due(now) && self.sweep_blocks(now)
    }

    #[inline(never)]
    fn sweep_blocks(&mut self, now: Nanos) -> bool {
        for _ in 0..SWEEP_LIMIT {
            for id in self.ledger.expiry.take_earliest() {
                let Some(entry) = self.table.get(id) else { continue };
                let discard_at = match self.ledger.aging.get(id) {
                    Some(aging) => aging.lifetime.discard_at,
                    None => entry.fresh_until.load(Relaxed),
                };
                if discard_at <= now {
                    self.forget(id);
                    self.table.remove(id);
                    self.ledger.expirations += 1;
                } else {
                    self.ledger.expiry.note(id, discard_at);
                }
            }
            if !self.ledger.expiry.is_due(now) {
                break;
            }
        }
        self.finish_change();
        self.ledger.expiry.is_due(now)
    }

    pub fn clear(&mut self) {
        self.table.clear();
        let Ledger { totals, evictions, expirations, .. } = *self.ledger;
        *self.ledger = Ledger { evictions, expirations, ..Ledger::new(self.capacity) };
        for kind in [Kind::Value, Kind::Null] {
            let Totals { weight, slack, .. } = totals[kind as usize];
            self.ledger.totals[kind as usize].slack = weight + slack;
            self.capacity.budget(kind).collect(&mut self.ledger.totals[kind as usize].slack);
        }
    }

    /// Gives memory back if over half of the places for entries are empty.
    pub fn shrink(&mut self) {
        let (len, end) = (self.table.len(), self.table.end_of_ids());
        let (last_end, last_len) = self.ledger.shrunk_to;
        // A few entries with high ids keep the ids sparse, which is no reason to try again.
        let has_changed = end != last_end || len < last_len - last_len / 4 || len == 0;
        if end as usize <= 2 * len + 16 || !has_changed {
            return;
        }
        self.table.shrink();
        let (end, ledger) = (self.table.end_of_ids(), &mut *self.ledger);
        ledger.policy.shrink(end);
        ledger.expiry.shrink(end);
        ledger.weights.shrink(end);
        ledger.aging.shrink(end);
        ledger.shrunk_to = (end, len);
    }

    pub fn report(&self, stats: &mut Stats) {
        let Ledger { totals: [values, nulls], evictions, expirations, .. } = &*self.ledger;
        stats.entries += u64::from(values.count);
        stats.weight += values.weight;
        stats.null_entries += u64::from(nulls.count);
        stats.evictions += evictions;
        stats.expirations += expirations;
    }
}
