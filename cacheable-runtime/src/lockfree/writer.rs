//! Changes the table, and frees what readers can no longer see.

use std::mem;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

use smallvec::SmallVec;

use super::index::Index;
use super::readers::Sighting;
use super::slab::Slab;
use super::table::{Entry, Reader};

/// The most removals that share one process-wide fence.
const BATCH: usize = 512;

/// Aligned so that the writer's bookkeeping shares no cache line with what readers load.
#[repr(align(128))]
pub(super) struct Memory<K, V, A> {
    slab: Slab<Entry<K, V>>,
    /// Unlinked since the last fence.
    recent: Unlinked<K, V, A>,
    /// Unlinked before the last fence, and kept until the `witnesses` have finished.
    fenced: Unlinked<K, V, A>,
    witnesses: Vec<Sighting>,
}

struct Unlinked<K, V, A> {
    entries: Vec<u32>,
    parts: Vec<Part<K, V, A>>,
}

#[expect(dead_code, reason = "the fields are there to be dropped")]
enum Part<K, V, A> {
    Index(Replaced<Index<Entry<K, V>>>),
    Slab(Slab<Entry<K, V>>),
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
pub(crate) struct Garbage<K, V, A> {
    entries: SmallVec<[Entry<K, V>; 1]>,
    parts: Vec<Part<K, V, A>>,
}

impl<K, V, A> Memory<K, V, A> {
    pub(super) const fn new() -> Self {
        Self {
            slab: Slab::new(),
            recent: Unlinked::new(),
            fenced: Unlinked::new(),
            witnesses: Vec::new(),
        }
    }
}

impl<K, V, A> Unlinked<K, V, A> {
    const fn new() -> Self {
        Self { entries: Vec::new(), parts: Vec::new() }
    }

    fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.parts.is_empty()
    }

    /// # Safety
    /// No reader may be able to see any of it.
    #[inline]
    unsafe fn free(&mut self, slab: &mut Slab<Entry<K, V>>, garbage: &mut Garbage<K, V, A>) {
        while let Some(id) = self.entries.pop() {
            // SAFETY: an id is listed once, when it is retired; the caller vouches for the readers.
            let entry = unsafe { slab.take(id) };
            if mem::needs_drop::<Entry<K, V>>() {
                garbage.entries.push(entry);
            }
        }
        if !self.parts.is_empty() {
            garbage.parts.append(&mut self.parts);
        }
    }
}

pub(crate) struct Writer<K, V, A>(Reader<K, V, A>);

impl<K, V, A> Writer<K, V, A> {
    /// Called once per table.
    pub(super) fn new(table: Reader<K, V, A>) -> Self {
        Self(table)
    }

    fn memory(&self) -> &Memory<K, V, A> {
        // SAFETY: only this writer touches the memory, and it is borrowed.
        unsafe { &*self.0.shared.memory.get() }
    }

    fn parts(&mut self) -> (&Reader<K, V, A>, &mut Memory<K, V, A>) {
        // SAFETY: only this writer touches the memory, and it is borrowed exclusively.
        (&self.0, unsafe { &mut *self.0.shared.memory.get() })
    }

    fn index(&self) -> &Index<Entry<K, V>> {
        // SAFETY: only this writer replaces the index, and it is borrowed.
        unsafe { &*self.0.shared.index.load(Relaxed) }
    }

    pub fn get(&self, id: u32) -> Option<&Entry<K, V>> {
        self.memory().slab.get(id)
    }

    #[inline]
    pub fn find(&self, hash: u64, matches: impl Fn(&Entry<K, V>) -> bool) -> Option<&Entry<K, V>> {
        // SAFETY: only this writer frees entries, and it is borrowed.
        unsafe { self.index().find(hash as u32, matches) }
    }

    /// Adds an entry, even beside one with the same key, and returns its id.
    #[inline]
    pub fn insert(&mut self, hash: u64, key: K, value: V, fresh_until: u64) -> u32 {
        if self.memory().slab.len() == self.index().room() {
            self.grow();
        }
        let entry = self.parts().1.slab.insert(|id| Entry {
            key,
            value,
            fresh_until: AtomicU64::new(fresh_until),
            uses: AtomicU8::new(0),
            hash: hash as u32,
            id,
        });
        let (id, entry) = (entry.id, ptr::from_ref(entry));
        self.index().link(hash as u32, entry);
        id
    }

    #[cold]
    fn grow(&mut self) {
        let larger = Index::with_buckets(self.index().buckets() * 2);
        for entry in self.memory().slab.iter() {
            larger.link(entry.hash, entry);
        }
        self.replace_index(larger);
    }

    fn replace_index(&mut self, index: Index<Entry<K, V>>) {
        let (table, memory) = self.parts();
        let old = Replaced::swap(&table.shared.index, Some(index));
        memory.recent.parts.extend(old.map(Part::Index));
    }

    #[inline]
    pub fn remove(&mut self, id: u32) {
        let entry = self.get(id).expect("only live entries are removed");
        self.index().unlink(entry.hash, entry);
        let memory = self.parts().1;
        memory.slab.retire(id);
        memory.recent.entries.push(id);
    }

    /// Takes the same short time for any number of entries.
    pub fn clear(&mut self) {
        self.replace_index(Index::with_buckets(1));
        let memory = self.parts().1;
        // Entries that were waiting to be freed go with their slab.
        memory.recent.entries.clear();
        memory.fenced.entries.clear();
        let slab = mem::replace(&mut memory.slab, Slab::new());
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

    /// Hands over what can be freed. Unless `eager`, it lets removals gather to share a fence.
    #[inline]
    pub fn collect(&mut self, eager: bool) -> Garbage<K, V, A> {
        let mut garbage = Garbage { entries: SmallVec::new(), parts: Vec::new() };
        let (Reader { readers, .. }, memory) = self.parts();
        let slab = &mut memory.slab;
        if readers.are_absent() {
            // SAFETY: no thread is reading.
            unsafe { memory.recent.free(slab, &mut garbage) };
        }
        // Values that own memory must not pile up beside a small cache.
        let batch = match mem::needs_drop::<Entry<K, V>>() {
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
