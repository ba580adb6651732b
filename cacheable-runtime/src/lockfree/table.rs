//! A hash table with one writer, and readers that take no lock and write no shared memory.
//!
//! One rule makes it sound: the writer unlinks a thing at once, but frees it only after every
//! reader that might have seen it has finished.

use std::cell::UnsafeCell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::entry::{Entry, Header, ItemType};
use super::index::Index;
use super::readers::{Lane, Readers};
use super::writer::{Memory, Writer};

/// Makes an empty table. Beside its entries it can show readers one attachment, an `A`.
pub(crate) fn table<K, A>(item_type: ItemType) -> (Reader<K, A>, Writer<K, A>) {
    let readers = Arc::new(Readers::default());
    let shared = Arc::new(Shared {
        index: AtomicPtr::new(Box::into_raw(Box::new(Index::with_buckets(1)))),
        attachment: AtomicPtr::new(ptr::null_mut()),
        item_type,
        memory: UnsafeCell::new(Memory::new(item_type)),
    });
    let writer = Writer::new(Reader { shared: Arc::clone(&shared), readers: Arc::clone(&readers) });
    (Reader { shared, readers }, writer)
}

pub(super) struct Shared<K, A> {
    /// From `Box::into_raw`, and never null.
    pub index: AtomicPtr<Index<Header<K>>>,
    /// From `Box::into_raw`, or null.
    pub attachment: AtomicPtr<A>,
    pub item_type: ItemType,
    /// Only the one `Writer` touches this. It lives here so that it outlives the `Reader` too.
    pub memory: UnsafeCell<Memory<K, A>>,
}

// SAFETY: the pointers lead only to what the table owns: keys, an attachment, and items, which are
// always `Send` and `Sync`.
unsafe impl<K: Send, A: Send> Send for Shared<K, A> {}
// SAFETY: any thread may borrow or drop the contents, and `memory` has a single user.
unsafe impl<K: Send + Sync, A: Send + Sync> Sync for Shared<K, A> {}

impl<K, A> Shared<K, A> {
    /// # Safety
    /// The writer must free nothing that is linked now, or that it links later, during `'a`.
    #[inline(always)]
    pub unsafe fn find<'a>(
        &'a self,
        hash: u64,
        matches: impl Fn(&Header<K>) -> bool,
    ) -> Option<Entry<'a, K>> {
        // SAFETY: the caller vouches for the index and the entries, and the acquiring loads see
        // them initialised.
        unsafe {
            let header = (*self.index.load(Acquire)).find(hash as u32, matches)?;
            Some(Entry::new(header, &self.item_type))
        }
    }
}

impl<K, A> Drop for Shared<K, A> {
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

pub(crate) struct Reader<K, A> {
    pub(super) shared: Arc<Shared<K, A>>,
    pub(super) readers: Arc<Readers>,
}

impl<K, A> Reader<K, A> {
    /// Runs `look`. Nothing that it can see is freed before it returns; it may read and write again.
    #[inline(always)]
    pub fn read<R>(&self, look: impl FnOnce(Visit<'_, K, A>) -> R) -> R {
        let lane = self.readers.lane();
        let _inside = lane.enter();
        look(Visit { shared: &self.shared, lane })
    }

    pub fn readers(&self) -> &Arc<Readers> {
        &self.readers
    }
}

/// Access to the table for the length of one [`Reader::read`].
pub(crate) struct Visit<'a, K, A> {
    shared: &'a Shared<K, A>,
    pub lane: &'a Lane,
}

impl<'a, K, A> Visit<'a, K, A> {
    #[inline(always)]
    pub fn find(&self, hash: u64, matches: impl Fn(&K) -> bool) -> Option<Entry<'a, K>> {
        // SAFETY: the writer keeps all that a visit can reach until the visit ends.
        unsafe { self.shared.find(hash, move |header| matches(&header.key)) }
    }

    #[inline]
    pub fn attachment(&self) -> Option<&'a A> {
        // SAFETY: as in `find`.
        unsafe { self.shared.attachment.load(Acquire).as_ref() }
    }
}
