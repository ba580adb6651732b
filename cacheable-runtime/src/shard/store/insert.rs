//! Storing a value.

use std::any::Any;
use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;

use super::{Aging, Provenance, Retention, Store, kind_of, live, spread, weight_of};
use crate::shard::capacity::Shortfall;
use crate::shard::policy::Kind;
use crate::table::{NewEntry, ShortHash};
use crate::time::{NEVER, Nanos};
use crate::types::key::size_of_key;
use crate::types::{Key, ValueSlot};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Insertion {
    Stored,
    /// The value alone outweighs the bound.
    TooHeavy,
    /// A write that reaches it came while it was being read.
    Overtaken,
    NotStored,
}

/// What became of a value, whether or not there was room for it.
#[derive(Clone, Copy)]
pub(crate) struct Admission {
    pub insertion: Insertion,
    /// Zero if it must not be kept.
    pub cap: Nanos,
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

impl Store<'_> {
    /// Makes `value` the key's entry, or without a `retention` that fits leaves the key with none. A
    /// value that writes rule out changes nothing. What is not stored stays with the caller, to be
    /// dropped outside the lock.
    ///
    /// With `may_ask`, it may instead change nothing and ask for room from other shards.
    #[inline(always)]
    pub fn insert<S: Key>(
        &mut self,
        (hash, key): (u64, &mut Option<S::Stored>),
        value: &mut dyn ValueSlot,
        retention: Option<&Retention>,
        provenance: &Provenance<'_>,
        may_ask: bool,
    ) -> Result<Admission, Shortfall> {
        let Some(view) = key.as_ref().map(S::view) else { return Ok(Admission::REFUSED) };
        let old = self.find(hash, |stored| S::matches(view, stored));
        let key_bytes = size_of_key(view).unwrap_or(u32::MAX);
        self.admit(old, (hash, key, key_bytes), value, retention, provenance, may_ask)
    }

    fn admit(
        &mut self,
        old: Option<u32>,
        (hash, key, key_bytes): (u64, &mut dyn Any, u32),
        value: &mut dyn ValueSlot,
        retention: Option<&Retention>,
        provenance: &Provenance<'_>,
        may_ask: bool,
    ) -> Result<Admission, Shortfall> {
        let verdict = self.ledger.links.prepare(hash, provenance);
        let cap = if verdict.is_overtaken { 0 } else { verdict.cap.min(provenance.cap) };
        let capped;
        let insertion = match retention {
            _ if verdict.is_overtaken => Ok(Insertion::Overtaken),
            _ if cap <= retention.map_or(0, |it| it.now) => Ok(Insertion::NotStored),
            None => Ok(self.refuse(old, Insertion::NotStored)),
            Some(mut retention) => {
                if cap != NEVER {
                    capped = Retention { lifetime: retention.lifetime.capped(cap), ..*retention };
                    retention = &capped;
                }
                self.insert_new(
                    old,
                    New { hash, key, value, retention, weight: 0 },
                    key_bytes,
                    may_ask,
                )
            }
        };
        if !matches!(insertion, Ok(Insertion::Stored)) {
            self.ledger.links.abandon();
        }
        Ok(Admission { insertion: insertion?, cap })
    }

    #[inline(always)]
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
        let fresh_until = self.ledger.shown(retention.lifetime);
        let id = self.table.insert(NewEntry { hash, key, value, fresh_until }, replaced);
        let ledger = &mut *self.ledger;
        ledger.links.attach(id);
        ledger.weights.set(id, NonZeroU32::new(weight).filter(|_| weight > 1));
        ledger.aging.set(id, Aging::of(retention.lifetime, fresh_until));
        ledger.expiry.note(id, retention.lifetime.discard_at);
        let totals = &mut ledger.totals[kind_of(retention.is_null) as usize];
        totals.slack -= u64::from(weight);
        totals.weight += u64::from(weight);
        totals.count += 1;
        id
    }

    #[inline(never)]
    fn refuse(&mut self, old: Option<u32>, why: Insertion) -> Insertion {
        old.into_iter().for_each(|old| self.remove(old));
        self.finish_change();
        why
    }
}

impl Admission {
    pub const REFUSED: Self = Self { insertion: Insertion::NotStored, cap: 0 };
}
