//! Keeps the patterns of a shard's entries in their trackers for as long as the entries are stored.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Weak};

use super::Column;
use crate::dependency::{Basis, Dependent, Owner, RowId, Start, Tracker, Verdict};
use crate::pattern::{ANY_TABLE, Pattern};
use crate::table::ShortHash;
use crate::time::Nanos;

/// Where a value that is about to be stored comes from.
#[derive(Clone, Copy)]
pub(crate) struct Provenance<'a> {
    /// `None` if it says nothing of what it reads.
    pub basis: Option<&'a Basis>,
    pub start: Start,
    /// False for `put` and preloads.
    pub is_loaded: bool,
    /// From the writes of its own key.
    pub cap: Nanos,
}

#[repr(C)]
pub(in crate::shard) struct Links {
    pub tracker: Arc<Tracker>,
    /// One row that stands for all the entries which say nothing, so that they take no memory.
    whole_shard: Option<RowId>,
    /// Whether any of the rest may hold a row.
    is_in_use: bool,
    /// Rows whose entries are going. They make writes wait here for as long as readers can find those.
    released: Vec<RowId>,
    released_foreign: Vec<Foreign>,
    own: Column<RowId>,
    foreign: BTreeMap<u32, Vec<Foreign>>,
    /// Those of the entry that is being stored.
    pending: (Option<RowId>, Vec<Foreign>),
    slot: Option<u32>,
    method: Weak<dyn Dependent>,
    shard: usize,
}

/// An entry's rows in the tracker of another `Cache`, which may well outlive this one.
struct Foreign {
    tracker: Weak<Tracker>,
    slot: u32,
    first: Option<RowId>,
}

impl Drop for Foreign {
    fn drop(&mut self) {
        if let Some(tracker) = self.tracker.upgrade() {
            tracker.release(&mut Vec::from_iter(self.first));
            tracker.remove_slot(self.slot);
        }
    }
}

impl Links {
    pub fn new(tracker: Arc<Tracker>, method: Weak<dyn Dependent>, shard: usize) -> Self {
        Self {
            tracker,
            whole_shard: None,
            is_in_use: false,
            released: Vec::new(),
            released_foreign: Vec::new(),
            own: Column::default(),
            foreign: BTreeMap::new(),
            pending: (None, Vec::new()),
            slot: None,
            method,
            shard,
        }
    }

    /// Judges a value, and has writes look for it from now on. `attach` or `abandon` must follow.
    #[inline(always)]
    pub fn prepare(&mut self, hash: u64, provenance: &Provenance<'_>) -> Verdict {
        let is_covered = provenance.basis.is_none() && self.whole_shard.is_some();
        match is_covered && self.tracker.rows_are_quiet(provenance.start) {
            true => Verdict::CLEAR,
            false => self.subscribe(ShortHash::of(hash).bits(), provenance),
        }
    }

    #[inline(never)]
    fn subscribe(&mut self, hash: u32, provenance: &Provenance<'_>) -> Verdict {
        let Provenance { basis, start, is_loaded, .. } = *provenance;
        let add_slot = |tracker: &Tracker| tracker.add_slot(self.method.clone(), self.shard);
        let slot = *self.slot.get_or_insert_with(|| add_slot(&self.tracker));
        let owner = Owner { slot, hash, depth: basis.map_or(0, |basis| basis.depth) };
        let Some(basis) = basis else { return self.subscribe_to_all(owner, provenance) };
        let mut all = Verdict::CLEAR;
        for part in &basis.parts {
            let (tracker, patterns) = (&part.tracker, &part.patterns);
            let verdict = if Arc::ptr_eq(tracker, &self.tracker) {
                let start = Start { since: start.since.min(part.since), ..start };
                let (verdict, first) = tracker.subscribe(Some(owner), patterns, start, is_loaded);
                (self.pending.0, all.cap) = (first, verdict.cap);
                verdict
            } else {
                // Its caps are in the life that the entry inherits.
                let (slot, start) =
                    (add_slot(tracker), Start { since: part.since, time: Nanos::MAX });
                let (verdict, first) =
                    tracker.subscribe(Some(Owner { slot, ..owner }), patterns, start, false);
                self.pending.1.push(Foreign { tracker: Arc::downgrade(tracker), slot, first });
                verdict
            };
            all.is_overtaken |= verdict.is_overtaken;
        }
        self.is_in_use = true;
        all
    }

    fn subscribe_to_all(&mut self, owner: Owner, provenance: &Provenance<'_>) -> Verdict {
        let (owner, first) = match self.whole_shard {
            Some(_) => (None, &mut None),
            // Emptying the shard would take along the entries that do say what they read.
            None if !self.own.is_unused() => (Some(owner), &mut self.pending.0),
            None => (Some(Owner { hash: Owner::WHOLE_SHARD, ..owner }), &mut self.whole_shard),
        };
        let Provenance { start, is_loaded, .. } = *provenance;
        let verdict;
        (verdict, *first) =
            self.tracker.subscribe(owner, &[Pattern::of(ANY_TABLE)], start, is_loaded);
        verdict
    }

    /// Gives the prepared rows to the entry.
    #[inline(always)]
    pub fn attach(&mut self, id: u32) {
        if self.is_in_use {
            self.own.set(id, self.pending.0.take());
            if !self.pending.1.is_empty() {
                self.foreign.insert(id, mem::take(&mut self.pending.1));
            }
        }
    }

    #[inline(never)]
    pub fn abandon(&mut self) {
        self.released.extend(self.pending.0.take());
        self.pending.1.clear();
        self.release();
    }

    #[inline(always)]
    pub fn detach(&mut self, id: u32) {
        if self.is_in_use {
            self.released.extend(self.own.take(id));
            self.released_foreign.extend(self.foreign.remove(&id).into_iter().flatten());
        }
    }

    pub fn detach_all(&mut self) {
        self.released.extend(self.own.take_all().chain(self.whole_shard.take()));
        self.foreign.clear();
        self.release();
    }

    /// Takes some of the detached rows out of the tracker, and returns whether there are more.
    #[inline(always)]
    pub fn release(&mut self) -> bool {
        if self.is_in_use {
            self.released_foreign.clear();
        }
        !self.released.is_empty() && {
            self.tracker.release(&mut self.released);
            !self.released.is_empty()
        }
    }

    /// Adds an entry's patterns to `basis`, and returns whether it has any of its own.
    pub fn read(&self, id: u32, basis: &mut Basis) -> bool {
        let mut read = |tracker: &Arc<Tracker>, first| {
            // A write that has finished by now has also waited for this shard's lock, if it needed it.
            let since = tracker.since();
            let depth = tracker.read(first, &mut basis.part(tracker, since).patterns);
            basis.depth = basis.depth.max(depth);
        };
        let (own, foreign) = (self.own.get(id), self.foreign.get(&id));
        own.into_iter().for_each(|&first| read(&self.tracker, first));
        for Foreign { tracker, first, .. } in foreign.into_iter().flatten() {
            tracker.upgrade().zip(*first).into_iter().for_each(|(it, first)| read(&it, first));
        }
        own.is_some() || foreign.is_some()
    }

    /// Forgets the ids from `end` on.
    pub fn shrink(&mut self, end: u32) {
        self.own.shrink(end);
        self.released.shrink_to_fit();
    }
}
