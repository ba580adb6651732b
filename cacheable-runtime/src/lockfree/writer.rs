//! Changes the table, and frees what readers can no longer see.

use std::mem;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use smallvec::SmallVec;

use super::entry::{Entry, Header, ItemType, NewEntry};
use super::index::Index;
use super::readers::Sighting;
use super::slab::{BLOCK, Slab};
use super::table::Reader;
use crate::types::AnyValue;

/// The most removals that share one process-wide fence.
const BATCH: usize = 512;

/// Aligned so that the writer's bookkeeping shares no cache line with what readers load.
#[repr(align(128))]
pub(super) struct Memory<K, A> {
    slab: Slab<K>,
    /// Unlinked since the last fence.
    recent: Unlinked<K, A>,
    /// Unlinked before the last fence, and kept until the `witnesses` have finished.
    fenced: Unlinked<K, A>,
    witnesses: Vec<Sighting>,
    /// Entries removed since the last `collect`.
    removals: u32,
}

struct Unlinked<K, A> {
    entries: Vec<u32>,
    parts: Vec<Part<K, A>>,
}

#[expect(dead_code, reason = "the fields are there to be dropped")]
enum Part<K, A> {
    Index(Replaced<Index<Header<K>>>),
    Slab(Slab<K>),
    Attachment(Replaced<A>),
}

/// Owns a box that readers may still point into.
struct Replaced<T>(NonNull<T>);

impl<T> Replaced<T> {
    fn swap(published: &AtomicPtr<T>, new: Option<T>) -> Option<Self> {
        let new = new.map_or(ptr::null_mut(), |new| Box::into_raw(Box::new(new)));
        NonNull::new(published.swap(new, Release)).map(Self)
    }
}

impl<T> Drop for Replaced<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer owns its box, and a `Part` is dropped only once it is out of reach.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// Things that no reader can see. Dropping them runs user code, so do it outside any lock.
pub(crate) struct Garbage<K, A> {
    entries: SmallVec<[(K, AnyValue); 1]>,
    parts: Vec<Part<K, A>>,
}

impl<K, A> Memory<K, A> {
    pub(super) fn new(item_type: ItemType) -> Self {
        Self {
            slab: Slab::new(item_type),
            recent: Unlinked::new(),
            fenced: Unlinked::new(),
            witnesses: Vec::new(),
            removals: 0,
        }
    }
}

impl<K, A> Unlinked<K, A> {
    const fn new() -> Self {
        Self { entries: Vec::new(), parts: Vec::new() }
    }

    fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.parts.is_empty()
    }

    /// # Safety
    /// No reader may be able to see any of it.
    #[inline]
    unsafe fn free(&mut self, slab: &mut Slab<K>, garbage: &mut Garbage<K, A>) {
        while let Some(id) = self.entries.pop() {
            // SAFETY: an id is listed once, when it is retired; the caller vouches for the readers.
            if let Some(entry) = unsafe { slab.take(id) } {
                garbage.entries.push(entry);
            }
        }
        if !self.parts.is_empty() {
            garbage.parts.append(&mut self.parts);
        }
    }
}

pub(crate) struct Writer<K, A>(Reader<K, A>);

impl<K, A> Writer<K, A> {
    /// Called once per table.
    pub(super) fn new(table: Reader<K, A>) -> Self {
        Self(table)
    }

    fn memory(&self) -> &Memory<K, A> {
        // SAFETY: only this writer touches the memory, and it is borrowed.
        unsafe { &*self.0.shared.memory.get() }
    }

    fn parts(&mut self) -> (&Reader<K, A>, &mut Memory<K, A>) {
        // SAFETY: only this writer touches the memory, and it is borrowed exclusively.
        (&self.0, unsafe { &mut *self.0.shared.memory.get() })
    }

    fn index(&self) -> &Index<Header<K>> {
        // SAFETY: only this writer replaces the index, and it is borrowed.
        unsafe { &*self.0.shared.index.load(Relaxed) }
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<Entry<'_, K>> {
        let header = self.memory().slab.get(id)?;
        // SAFETY: only this writer frees entries, and it is borrowed.
        Some(unsafe { Entry::new(header, &self.0.shared.item_type) })
    }

    #[inline]
    pub fn find(&self, hash: u64, matches: impl Fn(&Header<K>) -> bool) -> Option<Entry<'_, K>> {
        // SAFETY: only this writer frees entries, and it is borrowed.
        unsafe { self.0.shared.find(hash, matches) }
    }

    /// Adds an entry, even beside one with the same key, and returns its id.
    #[inline]
    pub fn insert(&mut self, entry: NewEntry<'_, K>) -> u32 {
        if self.memory().slab.len() == self.index().room() {
            self.grow();
        }
        let hash = entry.hash as u32;
        let (id, header) = self.parts().1.slab.insert(entry);
        self.index().link(hash, header);
        id
    }

    #[cold]
    fn grow(&mut self) {
        let larger = Index::with_buckets(self.index().buckets() * 2);
        for entry in self.memory().slab.ids().filter_map(|id| self.get(id)) {
            larger.link(entry.hash, entry.header);
        }
        self.replace_index(larger);
    }

    fn replace_index(&mut self, index: Index<Header<K>>) {
        let (table, memory) = self.parts();
        let old = Replaced::swap(&table.shared.index, Some(index));
        memory.recent.parts.extend(old.map(Part::Index));
    }

    #[inline]
    pub fn remove(&mut self, id: u32) {
        let entry = self.get(id).expect("only live entries are removed");
        self.index().unlink(entry.hash, entry.header);
        let memory = self.parts().1;
        memory.slab.retire(id);
        memory.recent.entries.push(id);
        memory.removals += 1;
    }

    /// Takes the same short time for any number of entries.
    pub fn clear(&mut self) {
        self.replace_index(Index::with_buckets(1));
        let (table, memory) = self.parts();
        // Entries that were waiting to be freed go with their slab.
        memory.recent.entries.clear();
        memory.fenced.entries.clear();
        let slab = mem::replace(&mut memory.slab, Slab::new(table.shared.item_type));
        memory.recent.parts.push(Part::Slab(slab));
    }

    pub fn attachment(&self) -> Option<&A> {
        // SAFETY: only this writer replaces the attachment, and it is borrowed.
        unsafe { self.0.shared.attachment.load(Relaxed).as_ref() }
    }

    pub fn attach(&mut self, attachment: Option<A>) {
        let (table, memory) = self.parts();
        let old = Replaced::swap(&table.shared.attachment, attachment);
        memory.recent.parts.extend(old.map(Part::Attachment));
    }

    /// Whether anything is still waiting to be freed.
    #[inline]
    pub fn has_unlinked(&self) -> bool {
        let memory = self.memory();
        !(memory.recent.is_empty() && memory.fenced.is_empty())
    }

    /// Whether it is time to `collect`. Entries with nothing to drop can wait for one another.
    #[inline]
    pub fn is_worth_collecting(&self) -> bool {
        let Memory { slab, recent, fenced, removals, .. } = self.memory();
        let enough = if slab.needs_drop() { 1 } else { BLOCK };
        *removals >= enough || !(recent.parts.is_empty() && fenced.is_empty())
    }

    /// Hands over what can be freed. Unless `eager`, it lets removals gather to share a fence.
    #[inline]
    pub fn collect(&mut self, eager: bool) -> Garbage<K, A> {
        let mut garbage = Garbage { entries: SmallVec::new(), parts: Vec::new() };
        let (Reader { readers, .. }, memory) = self.parts();
        memory.removals = 0;
        let slab = &mut memory.slab;
        if readers.are_absent() {
            // SAFETY: no thread is reading.
            unsafe { memory.recent.free(slab, &mut garbage) };
        }
        // Values that own memory must not pile up beside a small cache.
        let batch = match slab.needs_drop() {
            true => (slab.len() / 4).clamp(4, BATCH),
            false => BATCH,
        };
        loop {
            if !memory.fenced.is_empty() {
                memory.witnesses.retain(|read| readers.is_under_way(read));
                if !memory.witnesses.is_empty() {
                    return garbage;
                }
                // SAFETY: every read that was under way at the fence has finished.
                unsafe { memory.fenced.free(slab, &mut garbage) };
            }
            let enough = if eager { 1 } else { batch };
            if memory.recent.entries.len() < enough && memory.recent.parts.is_empty() {
                return garbage;
            }
            memory.witnesses = readers.under_way();
            mem::swap(&mut memory.recent, &mut memory.fenced);
        }
    }
}
