//! A hash table with one writer, and readers that take no lock and write no shared memory.
//!
//! One rule makes it sound: the writer unlinks a thing at once, but frees it only after every
//! reader that might have seen it has finished.

use std::cell::UnsafeCell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

use super::index::Index;
use super::readers::{Lane, Readers};
use super::writer::{Memory, Writer};

/// A key and its value. Neither changes while the entry is in the table.
pub(crate) struct Entry<K, V> {
    pub key: K,
    pub value: V,
    /// Until this time a reader may use the value without asking the writer.
    pub fresh_until: AtomicU64,
    pub uses: AtomicU8,
    pub(super) hash: u32,
    pub(super) id: u32,
}

impl<K, V> Entry<K, V> {
    /// A small number that no other entry has while this one is in the table.
    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn hash(&self) -> u32 {
        self.hash
    }
}

/// Makes an empty table. Beside its entries it can show readers one attachment, an `A`.
pub(crate) fn table<K, V, A>() -> (Reader<K, V, A>, Writer<K, V, A>) {
    let readers = Arc::new(Readers::default());
    let shared = Arc::new(Shared {
        index: AtomicPtr::new(Box::into_raw(Box::new(Index::with_buckets(1)))),
        attachment: AtomicPtr::new(ptr::null_mut()),
        memory: UnsafeCell::new(Memory::new()),
    });
    let reader = Reader { shared, readers };
    let writer = Writer::new(Reader {
        shared: Arc::clone(&reader.shared),
        readers: Arc::clone(&reader.readers),
    });
    (reader, writer)
}

pub(super) struct Shared<K, V, A> {
    /// From `Box::into_raw`, and never null.
    pub index: AtomicPtr<Index<Entry<K, V>>>,
    /// From `Box::into_raw`, or null.
    pub attachment: AtomicPtr<A>,
    /// Only the one `Writer` touches this. It lives here so that it outlives the `Reader` too.
    pub memory: UnsafeCell<Memory<K, V, A>>,
}

// SAFETY: the table owns its keys, values and attachment; the pointers lead only to those.
unsafe impl<K: Send, V: Send, A: Send> Send for Shared<K, V, A> {}
// SAFETY: any thread may borrow or drop the contents, and `memory` has a single user.
unsafe impl<K: Send + Sync, V: Send + Sync, A: Send + Sync> Sync for Shared<K, V, A> {}

impl<K, V, A> Drop for Shared<K, V, A> {
    fn drop(&mut self) {
        // SAFETY: the pointer owns its box, and no reader is left.
        drop(unsafe { Box::from_raw(self.index.load(Relaxed)) });
        let attachment = self.attachment.load(Relaxed);
        if !attachment.is_null() {
            // SAFETY: as for the index.
            drop(unsafe { Box::from_raw(attachment) });
        }
    }
}

pub(crate) struct Reader<K, V, A> {
    pub(super) shared: Arc<Shared<K, V, A>>,
    pub(super) readers: Arc<Readers>,
}

impl<K, V, A> Reader<K, V, A> {
    /// Runs `look`. Nothing that it can see is freed before it returns; it may read and write again.
    #[inline(always)]
    pub fn read<R>(&self, look: impl FnOnce(Visit<'_, K, V, A>) -> R) -> R {
        let lane = self.readers.lane();
        let _inside = lane.enter();
        look(Visit { shared: &self.shared, lane })
    }

    pub fn readers(&self) -> &Arc<Readers> {
        &self.readers
    }
}

/// Access to the table for the length of one [`Reader::read`].
pub(crate) struct Visit<'a, K, V, A> {
    shared: &'a Shared<K, V, A>,
    pub lane: &'a Lane,
}

impl<'a, K, V, A> Visit<'a, K, V, A> {
    #[inline(always)]
    pub fn find(&self, hash: u64, matches: impl Fn(&K) -> bool) -> Option<&'a Entry<K, V>> {
        // SAFETY: the index and its entries were linked at some moment of this visit, so the writer
        // keeps them until it ends. The acquiring loads see them initialised.
        unsafe {
            let index = &*self.shared.index.load(Acquire);
            index.find(hash as u32, |entry| matches(&entry.key))
        }
    }

    #[inline]
    pub fn attachment(&self) -> Option<&'a A> {
        // SAFETY: as in `find`.
        unsafe { self.shared.attachment.load(Acquire).as_ref() }
    }
}
