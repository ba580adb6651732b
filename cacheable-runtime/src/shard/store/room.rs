//! Makes room for new entries, in this shard or for another.

use std::mem;
use std::num::NonZeroU32;
use std::sync::atomic::AtomicU8;

use super::{Column, Ledger, Store, live, spread, weight_of};
use crate::shard::capacity::{Room, Shortfall};
use crate::shard::policy::{self, Kind};
use crate::table::Writer;

/// The entries as the eviction policy sees them.
struct Candidates<'a, 'w>(&'a Writer<'w>, &'a Column<NonZeroU32>);

impl policy::Entries for Candidates<'_, '_> {
    #[inline(always)]
    fn uses(&self, id: u32) -> &AtomicU8 {
        &live(self.0, id).uses
    }

    #[inline(always)]
    fn hash(&self, id: u32) -> u32 {
        spread(live(self.0, id).hash())
    }

    #[inline(always)]
    fn weight(&self, id: u32) -> u32 {
        weight_of(self.1, id)
    }
}

impl Store<'_> {
    /// Takes what room the budget has, and returns whether evicting here would make the rest.
    /// `credit` is the weight of an entry that is about to go anyway.
    #[inline(always)]
    pub(super) fn can_make_room(
        &mut self,
        kind: Kind,
        weight: u64,
        credit: u64,
        may_ask: bool,
    ) -> Result<bool, Shortfall> {
        let (totals, budget) = (&mut self.ledger.totals[kind as usize], self.capacity.budget(kind));
        if totals.slack + credit < weight {
            totals.slack += budget.take(weight - credit - totals.slack);
        }
        let (lacking, held) =
            (weight.saturating_sub(totals.slack + credit), totals.weight - credit);
        // One entry for another of its size is fair. A large one must not empty a single shard.
        let is_fair = || {
            held >= budget.floor + lacking
                || held >= budget.floor.max(lacking)
                    && lacking * u64::from(totals.count) <= 2 * held
        };
        if lacking > 0 && may_ask && !is_fair() {
            return Err(Shortfall { kind, weight: weight - credit });
        }
        Ok(lacking <= held)
    }

    #[inline(always)]
    pub(super) fn evict(&mut self, kind: Kind) {
        let Ledger { policy, weights, evictions, .. } = &mut *self.ledger;
        let victim = policy.evict(kind, &Candidates(&self.table, weights));
        let victim = victim.expect("a store that holds weight has an entry to evict");
        *evictions += 1;
        self.release(victim, kind);
        self.table.remove(victim);
    }

    pub(in crate::shard) fn add_room(&mut self, room: &mut Room<'_>) {
        self.ledger.totals[room.kind as usize].slack += mem::take(&mut room.found);
    }

    /// Gives up room, evicting for it while the shard holds more than `keep`.
    pub(in crate::shard) fn give_room(&mut self, room: &mut Room<'_>, keep: u64) {
        while let totals = &self.ledger.totals[room.kind as usize]
            && totals.slack < room.lacking()
            && totals.weight > keep
        {
            self.evict(room.kind);
        }
        let slack = &mut self.ledger.totals[room.kind as usize].slack;
        let given = room.lacking().min(*slack);
        (*slack, room.found) = (*slack - given, room.found + given);
        self.finish_change();
    }
}
