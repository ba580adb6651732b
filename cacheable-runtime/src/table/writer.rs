//! Changing one shard of a table, under its lock.

use std::any::TypeId;
use std::cell::RefCell;
use std::mem;
use std::ptr::NonNull;

use smallvec::SmallVec;

use super::entry::{Entry, EntryType, Header, NewEntry, key_of};
use super::index::{Blank, Bucket, Index, Root, ShortHash};
use super::retired::{Retired, Urgency};
use super::slab::{BLOCK, Slab};
use crate::sync::atomic::AtomicPtr;
use crate::sync::atomic::Ordering::{Relaxed, Release};

/// How many pairs of buckets each insertion clears, or entries it copies, for the next index.
const REBUILD_STEP: usize = 128;

/// What one shard's entries live in.
#[repr(C)]
pub(super) struct Memory {
    /// `None` until the first entry, and after a `clear`.
    index: Option<Index<Header>>,
    rebuild: Option<Box<Rebuild>>,
    pub slab: Slab,
    pub retired: Retired,
    /// What the next `rebuild` will fill.
    blank: Option<Box<Blank<Header>>>,
}

// SAFETY: its pointers lead only to what it owns: keys and items, which are always `Send`.
unsafe impl Send for Memory {}

/// An index of another size, filled a little at a time so that no one writer pays for all of it.
/// Readers do not see it until it is complete.
struct Rebuild {
    index: Index<Header>,
    /// It has the live entries with lower ids.
    end: u32,
}

impl Memory {
    pub fn new(entry_type: EntryType) -> Self {
        Self {
            index: None,
            rebuild: None,
            slab: Slab::new(entry_type),
            retired: Retired::new(),
            blank: None,
        }
    }
}

pub(crate) struct Writer<'a> {
    pub(super) root: &'a AtomicPtr<Bucket<Header>>,
    pub(super) memory: &'a mut Memory,
}

impl Writer<'_> {
    #[inline]
    pub fn len(&self) -> usize {
        self.memory.slab.len()
    }

    /// Every id is below this.
    pub fn end_of_ids(&self) -> u32 {
        self.memory.slab.end()
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.memory.slab.live_from(0)
    }

    /// Whether another entry can be given an id.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.memory.slab.has_room()
    }

    /// Whether a removed entry may hold memory other than its place.
    #[inline]
    pub fn needs_drop(&self) -> bool {
        self.memory.slab.needs_drop()
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<Entry<'_>> {
        let (header, entry_type) = (self.memory.slab.get(id)?, &self.memory.slab.entry_type);
        // SAFETY: only the writer retires entries, and it is borrowed.
        Some(unsafe { Entry::new(header, entry_type.keyed_size(), &entry_type.item) })
    }

    /// Returns the entry's id. `K` must be the table's.
    #[inline(always)]
    pub fn find<K: 'static>(&self, hash: u64, matches: impl Fn(&K) -> bool) -> Option<u32> {
        assert!(self.memory.slab.entry_type.key == const { TypeId::of::<K>() });
        // SAFETY: `search` shows only live entries, and their keys have this type.
        self.search(hash, &|header| matches(unsafe { &*key_of(header) }))
    }

    /// The ids of the entries that have this hash, whatever their keys.
    pub fn all_by_hash(&self, hash: ShortHash) -> SmallVec<[u32; 2]> {
        let ids = RefCell::new(SmallVec::new());
        self.search(hash.bits().into(), &|header| {
            // SAFETY: `search` shows only live entries.
            let header = unsafe { header.as_ref() };
            ids.borrow_mut().extend((header.hash().bits() == hash.bits()).then(|| header.id()));
            false
        });
        ids.into_inner()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn search(&self, hash: u64, matches: &dyn Fn(NonNull<Header>) -> bool) -> Option<u32> {
        // SAFETY: only the writer retires the index or its entries, and it is borrowed.
        unsafe {
            self.memory.index.as_ref()?.root().search(ShortHash::of(hash), |slot| {
                let header = NonNull::new(slot.load(Relaxed))?;
                matches(header).then(|| header.as_ref().id())
            })
        }
    }

    /// Adds an entry and returns its id. It takes the place of `replaced`, an entry of the same
    /// hash, in such a way that a reader finds one or the other.
    #[inline(always)]
    pub fn insert(&mut self, entry: NewEntry<'_>, replaced: Option<u32>) -> u32 {
        let hash = ShortHash::of(entry.hash);
        let Memory { index, rebuild, slab, .. } = &*self.memory;
        if rebuild.is_some() || index.as_ref().is_none_or(|index| slab.len() >= index.room()) {
            self.grow();
        }
        let old = replaced.map(|old| (old, self.locate(old)));
        assert!(old.is_none_or(|(_, (old_hash, _))| old_hash.bits() == hash.bits()));
        let Memory { index: Some(index), rebuild, slab, .. } = &mut *self.memory else {
            unreachable!("`grow` makes an index")
        };
        let (id, header) = slab.insert(entry);
        if let Some(rebuild) = rebuild.as_mut().filter(|rebuild| id < rebuild.end) {
            rebuild.index.link(hash, header);
        }
        match old {
            Some((old, _)) => self.unlink(old, Some(header)),
            None => index.link(hash, header),
        }
        id
    }

    #[inline(always)]
    pub fn remove(&mut self, id: u32) {
        self.unlink(id, None);
    }

    #[inline(always)]
    fn locate(&self, id: u32) -> (ShortHash, NonNull<Header>) {
        let header = self.memory.slab.get(id).expect("the id is a live entry's");
        // SAFETY: a live entry is valid.
        (unsafe { header.as_ref() }.hash(), header)
    }

    #[inline(always)]
    fn unlink(&mut self, id: u32, successor: Option<NonNull<Header>>) {
        let (hash, header) = self.locate(id);
        let Memory { index, rebuild, slab, retired, .. } = &mut *self.memory;
        index.as_mut().expect("a live entry is in the index").unlink(hash, header, successor);
        if let Some(rebuild) = rebuild.as_mut().filter(|rebuild| id < rebuild.end) {
            rebuild.index.unlink(hash, header, None);
        }
        if slab.retire(id) {
            retired.recent.push(id);
        }
    }

    /// Removes every entry. Readers see them all go at once.
    pub fn clear(&mut self) {
        self.publish(None);
        let Memory { rebuild, blank, slab, retired, .. } = &mut *self.memory;
        (*rebuild, *blank) = (None, None);
        slab.retire_all(&mut retired.recent);
    }

    /// How many removals have not been through `reclaim`.
    #[inline]
    pub fn recent_removals(&self) -> usize {
        self.memory.retired.recent.len()
    }

    /// Asks for what has been removed to be freed, once the lock is released.
    #[inline]
    pub fn reclaim(&mut self, urgency: Urgency) {
        self.memory.retired.request(urgency);
    }

    /// Gives back the memory that the live entries do not need. What has been removed but not yet
    /// freed keeps its place.
    pub fn shrink(&mut self) {
        self.memory.slab.shrink();
        self.memory.retired.shrink();
        let len = self.len();
        if len == 0 {
            self.clear();
            self.reclaim(Urgency::Now);
        } else if self.memory.index.as_ref().is_some_and(|index| index.room() > 4 * len + 16) {
            (self.memory.rebuild, self.memory.blank) = (None, None);
            self.build_index(len + len / 4, usize::MAX);
        }
    }

    #[cold]
    fn grow(&mut self) {
        let room = self.memory.index.as_ref().map_or(1, |index| index.room() + 1);
        self.build_index(room, REBUILD_STEP);
    }

    /// Does about `step` more of the work for the next index, and starts one with `room` if need be.
    fn build_index(&mut self, room: usize, step: usize) {
        let Memory { rebuild, blank, .. } = &mut *self.memory;
        if rebuild.is_none() {
            match blank.take().map_or_else(|| Blank::with_room(room), |it| *it).clear(step) {
                Ok(index) => *rebuild = Some(Box::new(Rebuild { index, end: 0 })),
                Err(rest) => *blank = Some(Box::new(rest)),
            }
        }
        self.copy_to_new_index(step);
    }

    /// Copies at least `count` more entries, and publishes the new index if that was all.
    fn copy_to_new_index(&mut self, count: usize) {
        let Some(mut rebuild) = self.memory.rebuild.take() else { return };
        for (copied, id) in self.memory.slab.live_from(rebuild.end).enumerate() {
            // Whole blocks at a time, which is how the slab lists them.
            if copied >= count && id >= rebuild.end {
                break;
            }
            let (hash, header) = self.locate(id);
            rebuild.index.link(hash, header);
            rebuild.end = (id + 1).next_multiple_of(BLOCK);
        }
        if self.memory.slab.live_from(rebuild.end).next().is_some() {
            self.memory.rebuild = Some(rebuild);
        } else {
            self.publish(Some(rebuild.index));
            self.reclaim(Urgency::Now);
        }
    }

    fn publish(&mut self, index: Option<Index<Header>>) {
        let old = mem::replace(&mut self.memory.index, index);
        self.show_index();
        if let Some(old) = old {
            self.memory.retired.add_index(old);
        }
    }

    fn show_index(&self) {
        let Memory { index, retired, .. } = &*self.memory;
        let root = |index: &Index<_>| index.root().with_light_fence(retired.allows_light_fence());
        self.root.store(index.as_ref().map_or(Root::EMPTY, root).0, Release);
    }

    /// Goes over to full fences, as the heavy one has stopped working. Nothing can tell any more
    /// when a read with light fences has ended, so all that such a read can reach is never freed.
    #[cold]
    pub(super) fn forbid_light_fence(&mut self) {
        if self.memory.retired.allows_light_fence() {
            let Memory { index, slab, retired, .. } = &mut *self.memory;
            slab.keep_live_entries();
            retired.keep_everything(index.is_some());
            self.show_index();
        }
    }
}
