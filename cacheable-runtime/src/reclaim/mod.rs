//! Hazard pointers (Michael, 2004): they tell a writer which unlinked things are still being read.
//!
//! A reader publishes the address that it is about to use, fences, and checks that the address is
//! still linked. A writer unlinks, fences, and frees what no reader has published. So a reader that
//! is slow or descheduled keeps one entry alive, where an epoch would keep all that was removed since.
//!
//! Where it can, the writer pays for both fences, once per batch of removals; see `sync::barrier`.
//! `seize` has no such bound on what a slow reader keeps, and with it a hit takes nearly twice as long.

mod hazard;
mod per_thread;

use std::sync::atomic::AtomicBool;

pub(crate) use hazard::{Hazard, Pin};
use per_thread::PerThread;
use smallvec::SmallVec;

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU64, AtomicUsize, fence};
use crate::sync::barrier;

/// One thread's hazards, and a `T` for its own use. No other thread writes to its cache lines.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct ThreadState<T> {
    hazard: Hazard,
    pub local: T,
    /// The thread is dropping entries of this table. No other looks at it.
    pub is_dropping: AtomicBool,
}

impl<T> ThreadState<T> {
    /// Only for the thread that it belongs to.
    #[inline(always)]
    pub fn pin(&self) -> Pin<'_> {
        self.hazard.pin()
    }
}

/// The threads that read one table.
#[derive(Default)]
pub(crate) struct Readers<T> {
    threads: PerThread<ThreadState<T>>,
    joined: AtomicUsize,
    barriers: Barriers,
}

/// Counts heavy fences, so that one serves every shard that was waiting for one.
#[derive(Default)]
struct Barriers {
    started: AtomicU64,
    finished: AtomicU64,
}

/// A moment in the order of heavy fences.
#[derive(Clone, Copy, Default)]
pub(crate) struct Epoch(u64);

/// The addresses that were in use at some moment.
pub(crate) struct Protected(SmallVec<[usize; 8]>);

impl Protected {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn contains(&self, address: usize) -> bool {
        self.0.binary_search(&address).is_ok()
    }
}

impl<T: Default> Readers<T> {
    /// This thread's state.
    #[inline(always)]
    pub fn this_thread(&self) -> &ThreadState<T> {
        self.threads.get_quickly().unwrap_or_else(|| self.find_or_join())
    }

    #[cold]
    fn find_or_join(&self) -> &ThreadState<T> {
        let slot = self.threads.slot();
        slot.get().unwrap_or_else(|| {
            let thread = slot.get_or_init(Box::default);
            self.joined.fetch_add(1, Relaxed);
            // Either a writer sees that it is not alone, or this thread sees what it has unlinked.
            fence(SeqCst);
            thread
        })
    }

    pub fn locals(&self) -> impl Iterator<Item = &T> {
        self.threads.iter().map(|thread| &thread.local)
    }

    /// Whether no other thread has been seen to read.
    #[inline]
    pub fn is_alone(&self) -> bool {
        self.this_thread();
        self.joined.load(Relaxed) == 1
    }

    /// Marks the end of a batch of removals.
    pub fn epoch(&self) -> Epoch {
        Epoch(self.barriers.started.fetch_add(0, Release))
    }

    /// Makes a heavy fence, and returns whether that worked.
    #[must_use]
    pub fn fence_all(&self) -> bool {
        // The fence makes this acquire the removals of every earlier `epoch`.
        let number = self.barriers.started.fetch_add(1, Relaxed) + 1;
        let has_worked = barrier::heavy();
        if has_worked {
            self.barriers.finished.fetch_max(number, Release);
        }
        has_worked
    }

    /// What readers with light fences may be using, of all that was unlinked before `epoch`. `None`
    /// if that cannot be known without [`Self::fence_all`].
    pub fn protected_since(&self, epoch: Epoch) -> Option<Protected> {
        if self.barriers.finished.load(Acquire) > epoch.0 {
            return Some(Self::scan(self.threads.iter()));
        }
        fence(SeqCst);
        self.is_alone().then(|| Self::scan([self.this_thread()].into_iter()))
    }

    /// What readers with full fences may be using, of all that has been unlinked.
    pub fn protected(&self) -> Protected {
        fence(SeqCst);
        Self::scan(self.threads.iter())
    }

    fn scan<'a>(threads: impl Iterator<Item = &'a ThreadState<T>>) -> Protected
    where
        T: 'a,
    {
        let mut addresses = SmallVec::new();
        threads.for_each(|thread| {
            thread.hazard.addresses().for_each(|address| addresses.push(address))
        });
        addresses.sort_unstable();
        Protected(addresses)
    }
}
