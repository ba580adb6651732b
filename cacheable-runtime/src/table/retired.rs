//! Frees what a writer has unlinked, once no reader can be using it.
//!
//! A removed entry is first *recent*. A batch of those is *sealed*, and waits for a heavy fence,
//! which may be another shard's. After that, each that no reader protects is *unreachable*. Fences
//! and users' `Drop` run outside the shard's lock.

use std::mem;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::entry::Header;
use super::index::Index;
use super::slab::Slab;
use super::writer::Writer;
use super::{Held, ShardCell, Table};
use crate::reclaim::{Epoch, Protected};
use crate::sync::barrier;

/// How many entries a writer drops in passing. It is few, as a thread that is descheduled meanwhile
/// keeps them from being freed, and because allocators prefer a trickle to a burst.
const DROPS_PER_WRITE: usize = 2;
/// How many it takes at a time when it has to drop them all.
const DROPS_PER_LOCK: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Seal the recent removals, and free the batch before them.
    Batch,
    /// Free everything that no reader is using.
    Now,
}

/// In the order of how often they are used, as are the fields around it.
#[repr(C)]
pub(super) struct Retired {
    pub recent: Vec<u32>,
    requested: Option<Urgency>,
    unreachable: Vec<u32>,
    sealed: Vec<u32>,
    /// Sealed as soon as they are replaced.
    indexes: Vec<Index<Header>>,
    /// When the last of `sealed` and `indexes` was unlinked, or `None` if that is yet to be noted.
    epoch: Option<Epoch>,
    fences: Fences,
}

enum Fences {
    Light,
    Full,
    /// Full from now on, but readers with light ones may be in the published index.
    Changing(Vec<Index<Header>>),
    /// Full, after light ones. The indexes from that time are never freed.
    Changed(#[expect(dead_code, reason = "dropped with the table")] Vec<Index<Header>>),
}

impl Retired {
    pub fn new() -> Self {
        Self {
            recent: Vec::new(),
            requested: None,
            unreachable: Vec::new(),
            sealed: Vec::new(),
            indexes: Vec::new(),
            epoch: None,
            fences: if barrier::is_registered() { Fences::Light } else { Fences::Full },
        }
    }

    pub fn allows_light_fence(&self) -> bool {
        matches!(self.fences, Fences::Light)
    }

    #[inline]
    pub fn request(&mut self, urgency: Urgency) {
        self.requested = self.requested.max(Some(urgency));
    }

    pub fn add_index(&mut self, index: Index<Header>) {
        if let Fences::Changing(kept) = &mut self.fences {
            kept.push(index);
            self.fences = Fences::Changed(mem::take(kept));
        } else {
            self.indexes.push(index);
            self.epoch = None;
        }
    }

    /// Gives up on all that has been retired, and on the published index if there is one.
    pub fn keep_everything(&mut self, has_index: bool) {
        self.recent.clear();
        self.sealed.clear();
        let kept = mem::take(&mut self.indexes);
        self.fences = if has_index { Fences::Changing(kept) } else { Fences::Changed(kept) };
    }

    pub fn shrink(&mut self) {
        for ids in [&mut self.recent, &mut self.sealed, &mut self.unreachable] {
            ids.shrink_to_fit();
        }
    }

    fn seal(&mut self) {
        if !self.recent.is_empty() {
            self.sealed.append(&mut self.recent);
            self.epoch = None;
        }
    }

    /// Frees what is sealed and not protected, short of dropping it.
    fn release(&mut self, slab: &mut Slab, protected: &Protected) {
        self.indexes.retain(|index| {
            let roots = [true, false].map(|light| index.root().with_light_fence(light));
            roots.iter().any(|root| protected.contains(root.0.addr()))
        });
        let is_protected = |id: &mut u32| protected.contains(slab.address(*id).addr().get());
        let kept: SmallVec<[u32; 8]> = match protected.is_empty() {
            true => SmallVec::new(),
            false => self.sealed.extract_if(.., is_protected).collect(),
        };
        if slab.needs_drop() {
            self.unreachable.append(&mut self.sealed);
        }
        // SAFETY: they were unlinked before the fence, and no reader protected them after it.
        self.sealed.drain(..).for_each(|id| unsafe { slab.vacate(id) });
        self.sealed.extend(kept);
    }
}

impl<K, S, L: Default> Table<K, S, L> {
    /// Releases the lock, and frees what is due.
    #[inline(always)]
    pub(super) fn unlock<'a>(&self, shard: &'a ShardCell<S>, mut guard: Held<'a, S>) {
        let memory = &mut guard.memory;
        if memory.slab.needs_drop() && !memory.retired.recent.is_empty() && self.readers.is_alone()
        {
            // That takes no heavy fence, so there is nothing to gain by waiting.
            memory.retired.request(Urgency::Now);
        }
        if memory.retired.requested.is_some() || !memory.retired.unreachable.is_empty() {
            self.reclaim(shard, guard);
        }
    }

    #[inline(never)]
    fn reclaim<'a>(&self, shard: &'a ShardCell<S>, mut guard: Held<'a, S>) {
        let urgency = guard.memory.retired.requested.take();
        if urgency == Some(Urgency::Now) {
            guard.memory.retired.seal();
        }
        if urgency.is_some() {
            guard = self.release_sealed(shard, guard);
            let retired = &mut guard.memory.retired;
            retired.seal();
            if !retired.sealed.is_empty() {
                retired.epoch.get_or_insert_with(|| self.readers.epoch());
            }
        }
        // A `Drop` that writes to this table leaves its removals to later writes, or it could recurse.
        let is_dropping = &self.readers.this_thread().is_dropping;
        if guard.memory.retired.unreachable.is_empty() || is_dropping.load(Relaxed) {
            return;
        }
        is_dropping.store(true, Relaxed);
        let (mut left, per_lock) = match urgency {
            Some(Urgency::Now) => (guard.memory.retired.unreachable.len(), DROPS_PER_LOCK),
            _ => (DROPS_PER_WRITE, DROPS_PER_WRITE),
        };
        let entries = SmallVec::new();
        let mut batch = DropBatch { table: self, shard, is_dropping, entries, dropped: 0 };
        loop {
            let memory = &mut guard.memory;
            batch.vacate(&mut memory.slab);
            while batch.entries.len() < left.min(per_lock)
                && let Some(id) = memory.retired.unreachable.pop()
            {
                batch.entries.push((id, memory.slab.address(id)));
            }
            if batch.entries.is_empty() {
                return;
            }
            left -= batch.entries.len();
            drop(guard);
            batch.drop_entries();
            guard = shard.relock();
        }
    }

    fn release_sealed<'a>(&self, shard: &'a ShardCell<S>, mut guard: Held<'a, S>) -> Held<'a, S> {
        loop {
            let memory = &mut guard.memory;
            let retired = &mut memory.retired;
            if retired.sealed.is_empty() && retired.indexes.is_empty() {
                return guard;
            }
            let protected = match retired.allows_light_fence() {
                true => {
                    let epoch = *retired.epoch.get_or_insert_with(|| self.readers.epoch());
                    self.readers.protected_since(epoch)
                }
                false => Some(self.readers.protected()),
            };
            if let Some(protected) = protected {
                retired.release(&mut memory.slab, &protected);
                return guard;
            }
            drop(guard);
            let has_worked = self.readers.fence_all();
            guard = shard.relock();
            if !has_worked {
                Writer { root: &shard.root, memory: &mut guard.memory }.forbid_light_fence();
            }
        }
    }
}

/// Unreachable entries that one thread has taken to drop. It finishes the job if one panics.
struct DropBatch<'a, K, S, L: Default> {
    table: &'a Table<K, S, L>,
    shard: &'a ShardCell<S>,
    is_dropping: &'a AtomicBool,
    entries: SmallVec<[(u32, NonNull<Header>); DROPS_PER_LOCK]>,
    dropped: usize,
}

impl<K, S, L: Default> DropBatch<'_, K, S, L> {
    fn drop_entries(&mut self) {
        while let Some(&(_, entry)) = self.entries.get(self.dropped) {
            self.dropped += 1;
            // SAFETY: no reader can reach it, only this thread has it, and its block is not empty.
            unsafe { self.table.entry_type.drop_entry(entry) };
        }
    }

    fn vacate(&mut self, slab: &mut Slab) {
        // SAFETY: these have been dropped.
        self.entries.drain(..self.dropped).for_each(|(id, _)| unsafe { slab.vacate(id) });
        self.dropped = 0;
    }
}

impl<K, S, L: Default> Drop for DropBatch<'_, K, S, L> {
    fn drop(&mut self) {
        self.is_dropping.store(false, Relaxed);
        if !self.entries.is_empty() {
            let mut guard = self.shard.relock();
            let memory = &mut guard.memory;
            self.vacate(&mut memory.slab);
            memory.retired.unreachable.extend(self.entries.iter().map(|&(id, _)| id));
            memory.retired.request(Urgency::Now);
            self.table.reclaim(self.shard, guard);
        }
    }
}
