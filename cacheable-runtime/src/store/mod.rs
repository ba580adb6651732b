//! The local store: one method's entries, kept within their bounds and lifetimes.
//!
//! Hits go straight to its lock-free table. Everything here runs under the method's lock.

mod column;
mod eviction;
mod expiry;
mod lifetime;

use std::num::NonZeroU32;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use column::Column;
use eviction::{Kind, MAX_USES, Policy};
use expiry::Expiry;
pub(crate) use lifetime::{Afterlife, Lifetime, Standing};

use crate::lockfree::{Header, NewEntry, Parcel, Writer};
use crate::time::Nanos;
use crate::types::Key;

/// How many blocks of entries one operation searches for expired ones, to keep the lock brief.
const SWEEP_LIMIT: usize = 64;

impl<K> Header<K> {
    #[inline(always)]
    pub fn is_fresh(&self, now: Nanos) -> bool {
        now < self.fresh_until.load(Relaxed)
    }

    /// All that a hit does for eviction. A hot entry is not written to at all.
    #[inline(always)]
    pub fn touch(&self) {
        let uses = self.uses.load(Relaxed);
        if uses < MAX_USES {
            self.uses.store(uses + 1, Relaxed);
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub weight: u64,
    pub nulls: u64,
}

/// How to keep a value.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub now: Nanos,
    pub lifetime: Lifetime,
    pub weight: NonZeroU32,
    pub is_null: bool,
}

#[derive(Default)]
pub(crate) struct Totals {
    pub values: u64,
    pub nulls: u64,
    pub weight: u64,
}

pub(crate) struct Store<K, A> {
    pub entries: Entries<K, A>,
    pub totals: Totals,
    pub evictions: u64,
    pub expirations: u64,
    bounds: Bounds,
    policy: Policy,
    expiry: Expiry,
    afterlives: Column<Afterlife>,
}

pub(crate) struct Entries<K, A> {
    pub table: Writer<K, A>,
    /// Those other than 1.
    weights: Column<NonZeroU32>,
}

impl<K, A> Entries<K, A> {
    #[inline]
    fn live(&self, id: u32) -> &Header<K> {
        self.table.get(id).expect("the id is a live entry's").header()
    }
}

impl<K, A> eviction::Entries for Entries<K, A> {
    fn uses(&self, id: u32) -> &AtomicU8 {
        &self.live(id).uses
    }

    fn hash(&self, id: u32) -> u32 {
        self.live(id).hash()
    }

    fn weight(&self, id: u32) -> u32 {
        self.weights.get(id).map_or(1, |weight| weight.get())
    }
}

#[inline]
fn kind_of(is_null: bool) -> Kind {
    if is_null { Kind::Null } else { Kind::Value }
}

impl<K, A> Store<K, A> {
    pub fn new(table: Writer<K, A>, bounds: Bounds) -> Self {
        Self {
            entries: Entries { table, weights: Column::default() },
            totals: Totals::default(),
            evictions: 0,
            expirations: 0,
            bounds,
            policy: Policy::new(bounds.weight),
            expiry: Expiry::default(),
            afterlives: Column::default(),
        }
    }

    #[inline]
    pub fn find(&self, hash: u64, matches: impl Fn(&K) -> bool) -> Option<u32> {
        let entry = self.entries.table.find(hash, |entry| matches(&entry.key));
        entry.map(|entry| entry.id())
    }

    /// An entry of this hash that waits for a background job, which has only the hash to go by.
    pub fn find_refreshing(&self, hash: u64) -> Option<u32> {
        let waits = |entry: &Header<K>| {
            let afterlife = self.afterlives.get(entry.id());
            entry.hash() == hash as u32 && afterlife.is_some_and(Afterlife::awaits_refresh)
        };
        self.entries.table.find(hash, waits).map(|entry| entry.id())
    }

    pub fn standing(&self, id: u32, now: Nanos) -> Standing {
        match self.afterlives.get(id) {
            Some(afterlife) => afterlife.standing(now),
            None if self.entries.live(id).is_fresh(now) => Standing::Fresh,
            None => Standing::Gone,
        }
    }

    pub fn change_afterlife(&mut self, id: u32, change: impl FnOnce(&mut Afterlife)) {
        if let Some(afterlife) = self.afterlives.get_mut(id) {
            change(afterlife);
            let fresh_until = &self.entries.live(id).fresh_until;
            fresh_until.store(afterlife.lifetime.fresh_until(), Relaxed);
        }
    }

    /// Makes `value` the key's entry and returns true, or without terms that fit leaves the key with
    /// none. What is not stored stays with the caller, to be dropped outside the lock.
    #[inline]
    pub fn replace<S: Key<Stored = K>>(
        &mut self,
        hash: u64,
        key: &mut Option<K>,
        value: &mut dyn Parcel,
        terms: Option<&Terms>,
    ) -> bool {
        let Some(view) = key.as_ref().map(S::view) else { return false };
        let old = self.find(hash, |stored| S::matches(view, stored));
        let fits = |terms: &&Terms| match kind_of(terms.is_null) {
            Kind::Value => u64::from(terms.weight.get()) <= self.bounds.weight,
            Kind::Null => self.bounds.nulls > 0,
        };
        if let Some(terms) = terms.filter(fits)
            && let Some(key) = key.take()
        {
            self.insert(hash, key, value, terms, old);
            return true;
        }
        if let Some(old) = old {
            self.remove(old);
        }
        false
    }

    #[inline]
    fn insert(
        &mut self,
        hash: u64,
        key: K,
        value: &mut dyn Parcel,
        terms: &Terms,
        old: Option<u32>,
    ) {
        let (kind, weight) = (kind_of(terms.is_null), terms.weight.get());
        let fresh_until = terms.lifetime.fresh_until();
        // The new entry is linked before the old one leaves, so that no reader finds the key missing.
        let id = self.entries.table.insert(NewEntry { hash, key, value, fresh_until });
        let heavy = (weight > 1).then_some(terms.weight);
        self.entries.weights.set(id, heavy);
        self.afterlives.set(id, Afterlife::of(terms.lifetime));
        self.expiry.note(id, terms.lifetime.discard_at);
        match kind {
            Kind::Value => {
                self.totals.values += 1;
                self.totals.weight += u64::from(weight);
            }
            Kind::Null => self.totals.nulls += 1,
        }

        let has_place = old.is_some_and(|old| self.succeed(old, id));
        // Expired entries go first. The new one is not among them, as its terms date from `now`.
        self.sweep(terms.now);
        while self.is_over(kind) {
            let victim = self.policy.evict(kind, &self.entries);
            self.unlink(victim.expect("a store over its bound has an entry to evict"));
            self.evictions += 1;
        }
        if !has_place {
            self.policy.insert(id, hash as u32, weight, kind);
        }
    }

    /// Removes `old`, and returns whether `new` took its place in the eviction order.
    fn succeed(&mut self, old: u32, new: u32) -> bool {
        use eviction::Entries;
        let entries = &self.entries;
        let (old_weight, new_weight) = (entries.weight(old), entries.weight(new));
        let is_value = |id| !entries.live(id).is_null();
        // A value that grew may need room, and must not be evicted to make it.
        if !(is_value(old) && is_value(new) && new_weight <= old_weight) {
            self.remove(old);
            return false;
        }
        entries.uses(new).store(entries.uses(old).load(Relaxed), Relaxed);
        self.policy.replace(old, new, old_weight, new_weight);
        self.unlink(old);
        true
    }

    fn is_over(&self, kind: Kind) -> bool {
        match kind {
            Kind::Value => self.totals.weight > self.bounds.weight,
            Kind::Null => self.totals.nulls > self.bounds.nulls,
        }
    }

    pub fn remove(&mut self, id: u32) {
        use eviction::Entries;
        self.policy.remove(id, self.entries.hash(id), self.entries.weight(id));
        self.unlink(id);
    }

    #[inline]
    fn unlink(&mut self, id: u32) {
        match kind_of(self.entries.live(id).is_null()) {
            Kind::Value => {
                self.totals.values -= 1;
                self.totals.weight -= u64::from(eviction::Entries::weight(&self.entries, id));
            }
            Kind::Null => self.totals.nulls -= 1,
        }
        self.entries.table.remove(id);
    }

    /// Removes some expired entries, and returns whether there may be more.
    #[inline]
    pub fn sweep(&mut self, now: Nanos) -> bool {
        for _ in 0..SWEEP_LIMIT {
            if !self.expiry.is_due(now) {
                return false;
            }
            self.sweep_block(now);
        }
        true
    }

    fn sweep_block(&mut self, now: Nanos) {
        for id in self.expiry.take_earliest() {
            let Some(entry) = self.entries.table.get(id) else {
                continue;
            };
            let discard_at = match self.afterlives.get(id) {
                Some(afterlife) => afterlife.lifetime.discard_at,
                None => entry.fresh_until.load(Relaxed),
            };
            if discard_at <= now {
                self.remove(id);
                self.expirations += 1;
            } else {
                self.expiry.note(id, discard_at);
            }
        }
    }

    pub fn clear(&mut self) {
        self.entries.table.clear();
        self.entries.weights = Column::default();
        self.totals = Totals::default();
        self.policy = Policy::new(self.bounds.weight);
        self.expiry = Expiry::default();
        self.afterlives = Column::default();
    }
}
