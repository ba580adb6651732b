//! One shard's entries, kept within their bounds and lifetimes.

mod column;
mod expiry;
mod insert;
mod lifetime;
mod links;
mod room;

use std::any::Any;
use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;

use column::Column;
use expiry::Expiry;
pub(crate) use insert::{Admission, Insertion};
pub(crate) use lifetime::{Aging, Freshness, Lifetime};
pub(super) use links::Links;
pub(crate) use links::Provenance;

use super::capacity::Capacity;
use super::policy::{Kind, MAX_USES, Policy};
use crate::dependency::{Basis, Deadlines, Start};
use crate::stats::Stats;
use crate::table::{Header, ShortHash, Urgency, Writer};
use crate::time::Nanos;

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
    links: Links,
    /// Only of the entries that weigh more than 1.
    weights: Column<NonZeroU32>,
    aging: Column<Aging>,
    expirations: u64,
    /// The end of the ids, and the number of entries, when memory was last given back.
    shrunk_to: (u32, usize),
    /// Whether entries look expired to hits. Each then has its real lifetime in `aging`.
    diverts_hits: bool,
}

impl Ledger {
    pub fn new(capacity: &Capacity, links: Links, diverts_hits: bool) -> Self {
        Self {
            totals: Default::default(),
            evictions: 0,
            policy: Policy::new(capacity.budget(Kind::Value).share),
            expiry: Expiry::default(),
            links,
            weights: Column::default(),
            aging: Column::default(),
            expirations: 0,
            shrunk_to: (0, 0),
            diverts_hits,
        }
    }

    /// The deadline that hits are to see.
    #[inline(always)]
    fn shown(&self, lifetime: Lifetime) -> Nanos {
        if self.diverts_hits { 0 } else { lifetime.fresh_until() }
    }
}

pub(crate) struct Store<'a> {
    pub(super) table: Writer<'a>,
    pub(super) ledger: &'a mut Ledger,
    pub(super) capacity: &'a Capacity,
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

    pub fn deadlines(&self, id: u32) -> Deadlines {
        let plain = || Deadlines::at(live(&self.table, id).fresh_until.load(Relaxed));
        self.ledger.aging.get(id).map_or_else(plain, Aging::deadlines)
    }

    /// Does nothing to an entry without `refresh` or `stale`.
    pub fn change_aging(&mut self, id: u32, change: impl FnOnce(&mut Aging)) {
        if let Some(aging) = self.ledger.aging.get_mut(id) {
            change(aging);
            let lifetime = aging.lifetime;
            live(&self.table, id).fresh_until.store(self.ledger.shown(lifetime), Relaxed);
        }
    }

    #[inline]
    fn kind(&self, id: u32) -> Kind {
        kind_of(live(&self.table, id).is_null())
    }

    #[inline]
    pub fn start(&self, now: Nanos) -> Start {
        self.ledger.links.tracker.start(now)
    }

    /// Adds an entry's patterns to `basis`, and returns whether it has any.
    pub fn read_links(&self, id: u32, basis: &mut Basis) -> bool {
        self.ledger.links.read(id, basis)
    }

    /// Releases some of the patterns of entries that have gone, and returns whether there are more.
    pub fn release_links(&mut self) -> bool {
        self.ledger.links.release()
    }

    /// Removes the entries that have this part of a hash, and returns whether there were any.
    pub fn remove_by_hash(&mut self, hash: u32) -> bool {
        let ids = self.table.all_by_hash(ShortHash::of(hash.into()));
        ids.iter().for_each(|&id| self.remove(id));
        self.ledger.links.release();
        !ids.is_empty()
    }

    /// Ends lives by `cap`: that of the entry with this part of a hash, or with `None` of all.
    pub fn cap_lives(&mut self, hash: Option<u32>, cap: impl Fn() -> Nanos) {
        let ids = match hash {
            Some(hash) => self.table.all_by_hash(ShortHash::of(hash.into())),
            None => self.table.ids().collect(),
        };
        for id in ids {
            let (entry, cap) = (live(&self.table, id), cap());
            let discard_at = self.ledger.aging.get_mut(id).map_or(cap, |aging| {
                aging.lifetime = aging.lifetime.capped(cap);
                aging.lifetime.discard_at
            });
            entry.fresh_until.fetch_min(cap, Relaxed);
            self.ledger.expiry.note(id, discard_at);
        }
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
        self.ledger.links.detach(id);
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
        self.ledger.links.release();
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
        let Ledger { totals, policy, expiry, links, weights, aging, shrunk_to, .. } =
            &mut *self.ledger;
        *policy = Policy::new(self.capacity.budget(Kind::Value).share);
        (*expiry, *weights, *aging, *shrunk_to) = Default::default();
        links.detach_all();
        for kind in [Kind::Value, Kind::Null] {
            let totals = &mut totals[kind as usize];
            *totals = Totals { slack: totals.weight + totals.slack, ..Totals::default() };
            self.capacity.budget(kind).collect(&mut totals.slack);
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
        ledger.links.shrink(end);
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
