//! Finding an entry without a lock.

use std::hint;
use std::marker::PhantomData;
use std::ptr::NonNull;

use super::Table;
use super::entry::{Entry, Header, Item, ItemType};
use super::index::{Bucket, Candidate, Root, ShortHash};
use crate::reclaim::{Hazard, Pin, ThreadState};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sync::atomic::{AtomicPtr, fence};
use crate::sync::barrier;

/// One thread's access to a table.
pub(crate) struct Reader<'a, K, S, L> {
    table: &'a Table<K, S, L>,
    thread: &'a ThreadState<L>,
    stays_on_thread: PhantomData<*const ()>,
}

/// An entry that is not freed while this lives, even if it is removed.
pub(crate) struct Pinned<'a, K> {
    header: NonNull<Header<K>>,
    item_type: &'a ItemType,
    _pin: Pin<'a>,
}

/// The same, for an entry that is not null.
pub(crate) struct PinnedItem<'a> {
    /// Valid only for as long as the pin.
    item: Item<'a>,
    _pin: Pin<'a>,
}

impl PinnedItem<'_> {
    #[inline(always)]
    pub fn get(&self) -> Item<'_> {
        self.item
    }
}

impl<'a, K> Pinned<'a, K> {
    #[inline(always)]
    pub fn into_item(self) -> Option<PinnedItem<'a>>
    where
        K: 'a,
    {
        // SAFETY: the pin protects the entry, and the item is lent out only while the pin is held.
        let item = unsafe { Entry::new(self.header, self.item_type) }.item()?;
        Some(PinnedItem { item, _pin: self._pin })
    }

    #[inline(always)]
    pub fn entry(&self) -> Entry<'_, K> {
        // SAFETY: the pin protects the entry.
        unsafe { Entry::new(self.header, self.item_type) }
    }
}

/// The search has to start again, or go further.
struct Unsure;

impl<K, S, L: Default> Table<K, S, L> {
    #[inline(always)]
    pub fn reader(&self) -> Reader<'_, K, S, L> {
        Reader { table: self, thread: self.readers.this_thread(), stays_on_thread: PhantomData }
    }
}

impl<'a, K, S, L> Reader<'a, K, S, L> {
    /// What this thread keeps beside its hazards.
    #[inline(always)]
    pub fn local(&self) -> &'a L {
        &self.thread.local
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, matches: impl Fn(&K) -> bool + Copy) -> Option<Pinned<'a, K>> {
        let pin = self.thread.pin();
        let read = Read { hazard: pin.hazard(), published: &self.table.shard(hash).root };
        let hash = ShortHash::of(hash);
        let header = read.find_at_once(hash, matches).unwrap_or_else(|Unsure| {
            hint::cold_path();
            read.find(hash, matches)
        })?;
        Some(Pinned { header, item_type: &self.table.item_type, _pin: pin })
    }
}

/// One search of one shard.
struct Read<'a, K> {
    hazard: &'a Hazard,
    published: &'a AtomicPtr<Bucket<Header<K>>>,
}

type Found<K> = Option<NonNull<Header<K>>>;

impl<K> Read<'_, K> {
    /// Looks at one slot, without a loop.
    #[inline(always)]
    fn find_at_once(
        &self,
        hash: ShortHash,
        matches: impl Fn(&K) -> bool,
    ) -> Result<Found<K>, Unsure> {
        let guess = Root(self.published.load(Relaxed));
        if !guess.allows_light_fence() {
            return Err(Unsure);
        }
        let root = self.protect_index(guess, barrier::light)?;
        // SAFETY: the index is protected.
        match unsafe { root.first_candidate(hash) } {
            Candidate::Slot(slot) => {
                self.check(root, slot, matches, barrier::light)?.ok_or(Unsure).map(Some)
            }
            Candidate::None => Ok(None),
            Candidate::Unsure => Err(Unsure),
        }
    }

    #[inline(never)]
    fn find(self, hash: ShortHash, matches: impl Fn(&K) -> bool + Copy) -> Found<K> {
        loop {
            let guess =
                Some(Root(self.published.load(Relaxed))).filter(|root| !root.0.is_null())?;
            let fence =
                || if guess.allows_light_fence() { barrier::light() } else { fence(SeqCst) };
            let Ok(root) = self.protect_index(guess, fence) else { continue };
            let check = |slot| self.check(root, slot, matches, fence).transpose();
            // SAFETY: the index is protected.
            if let Ok(found) = unsafe { root.search(hash, check) }.transpose() {
                return found;
            }
        }
    }

    /// The index is safe to use if it is still published after it has been protected.
    #[inline(always)]
    fn protect_index(
        &self,
        guess: Root<Header<K>>,
        fence: impl Fn(),
    ) -> Result<Root<Header<K>>, Unsure> {
        self.hazard.protect_index(guess.0.addr());
        fence();
        let root = Root(self.published.load(Acquire));
        if root.0 == guess.0 { Ok(root) } else { Err(Unsure) }
    }

    /// The entry in a slot of the protected index `root`, if it is the one wanted.
    #[inline(always)]
    fn check(
        &self,
        root: Root<Header<K>>,
        slot: &AtomicPtr<Header<K>>,
        matches: impl Fn(&K) -> bool,
        fence: impl Fn(),
    ) -> Result<Found<K>, Unsure> {
        let guess = slot.load(Relaxed);
        self.hazard.protect_entry(guess.addr());
        fence();
        let entry = slot.load(Acquire);
        // The writer does not unlink entries from an index that it has replaced.
        if entry != guess || self.published.load(Relaxed) != root.0 {
            return Err(Unsure);
        }
        // SAFETY: the entry was still linked after it had been protected.
        Ok(NonNull::new(entry).filter(|entry| matches(unsafe { &entry.as_ref().key })))
    }
}
