//! Frees what a writer has unlinked, once no reader can be using it.
//!
//! A removed entry is first *recent*. A batch of those is *sealed*, and waits for a heavy fence,
//! which may be another shard's. After that, each that no reader protects is *unreachable*. Fences
//! and users' `Drop` run outside the shard's lock.

use std::mem;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::entry::{EntryType, Header};
use super::index::Index;
use super::slab::Slab;
use super::writer::{Memory, Writer};
use super::{Held, ShardCell, ShardGuard};
use crate::reclaim::{Epoch, Protected, Readers};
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

/// The fields that every write reads come first, to share a cache line.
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

impl<S, L: Default> ShardGuard<'_, S, L> {
    /// Releases the lock, and frees what is due, which runs users' `Drop`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn unlock(mut self) {
        let Memory { slab, retired, .. } = &mut self.held.memory;
        if slab.needs_drop() && !retired.recent.is_empty() && self.readers.is_alone() {
            // That takes no heavy fence, so there is nothing to gain by waiting.
            retired.request(Urgency::Now);
        }
        if retired.requested.is_some() || !retired.unreachable.is_empty() {
            self.cell.reclaim(self.held, self.readers);
        }
    }
}

impl<S> ShardCell<S> {
    #[inline(never)]
    fn reclaim<'a, L: Default>(&'a self, mut held: Held<'a, S>, readers: &Readers<L>) {
        let urgency = held.memory.retired.requested.take();
        if urgency == Some(Urgency::Now) {
            held.memory.retired.seal();
        }
        if urgency.is_some() {
            held = self.release_sealed(held, readers);
            let retired = &mut held.memory.retired;
            retired.seal();
            if !retired.sealed.is_empty() {
                retired.epoch.get_or_insert_with(|| readers.epoch());
            }
        }
        // A `Drop` that writes to this table leaves its removals to later writes, or it could recurse.
        let is_dropping = &readers.this_thread().is_dropping;
        if held.memory.retired.unreachable.is_empty() || is_dropping.load(Relaxed) {
            return;
        }
        is_dropping.store(true, Relaxed);
        let (mut left, per_lock) = match urgency {
            Some(Urgency::Now) => (held.memory.retired.unreachable.len(), DROPS_PER_LOCK),
            _ => (DROPS_PER_WRITE, DROPS_PER_WRITE),
        };
        let mut dropping = Dropping { shard: self, readers, taken: Taken::default() };
        loop {
            let taken = dropping.taken.exchange(&mut held.memory, left.min(per_lock));
            if taken == 0 {
                return;
            }
            left -= taken;
            let entry_type = held.memory.slab.entry_type;
            drop(held);
            dropping.taken.drop_all(&entry_type);
            held = self.relock();
        }
    }

    fn release_sealed<'a, L: Default>(
        &'a self,
        mut held: Held<'a, S>,
        readers: &Readers<L>,
    ) -> Held<'a, S> {
        loop {
            let Memory { slab, retired, .. } = &mut held.memory;
            if retired.sealed.is_empty() && retired.indexes.is_empty() {
                return held;
            }
            let protected = match retired.allows_light_fence() {
                true => {
                    readers.protected_since(*retired.epoch.get_or_insert_with(|| readers.epoch()))
                }
                false => Some(readers.protected()),
            };
            if let Some(protected) = protected {
                retired.release(slab, &protected);
                return held;
            }
            drop(held);
            let has_worked = readers.fence_all();
            held = self.relock();
            if !has_worked {
                Writer { root: &self.root, memory: &mut held.memory }.forbid_light_fence();
            }
        }
    }
}

/// Unreachable entries that one thread has taken to drop.
#[derive(Default)]
struct Taken {
    entries: SmallVec<[(u32, NonNull<Header>); DROPS_PER_LOCK]>,
    dropped: usize,
}

impl Taken {
    /// Vacates the places of those that are dropped, hands back any others, and takes up to `count`.
    fn exchange(&mut self, Memory { slab, retired, .. }: &mut Memory, count: usize) -> usize {
        let (dropped, others) = self.entries.split_at(mem::take(&mut self.dropped));
        // SAFETY: these have been dropped.
        dropped.iter().for_each(|&(id, _)| unsafe { slab.vacate(id) });
        others.iter().for_each(|&(id, _)| retired.unreachable.push(id));
        self.entries.clear();
        while self.entries.len() < count
            && let Some(id) = retired.unreachable.pop()
        {
            self.entries.push((id, slab.address(id)));
        }
        self.entries.len()
    }

    fn drop_all(&mut self, entry_type: &EntryType) {
        while let Some(&(_, entry)) = self.entries.get(self.dropped) {
            self.dropped += 1;
            // SAFETY: no reader can reach it, only this thread has it, and its block is not empty.
            unsafe { entry_type.drop_entry(entry) };
        }
    }
}

/// Finishes the job if an entry's `Drop` panics.
struct Dropping<'a, S, L: Default> {
    shard: &'a ShardCell<S>,
    readers: &'a Readers<L>,
    taken: Taken,
}

impl<S, L: Default> Drop for Dropping<'_, S, L> {
    fn drop(&mut self) {
        self.readers.this_thread().is_dropping.store(false, Relaxed);
        if !self.taken.entries.is_empty() {
            let mut held = self.shard.relock();
            self.taken.exchange(&mut held.memory, 0);
            held.memory.retired.request(Urgency::Now);
            self.shard.reclaim(held, self.readers);
        }
    }
}
