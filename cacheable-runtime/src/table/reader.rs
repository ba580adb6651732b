//! Finding an entry without a lock.

use std::hint;
use std::marker::PhantomData;
use std::ptr::NonNull;

use super::Table;
use super::entry::{Entry, Header, Item, Keyed, key_of};
use super::index::{Bucket, FirstLook, Root, ShortHash};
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
pub(crate) struct Pinned<'a> {
    /// Valid only for as long as the pin.
    entry: Entry<'a>,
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

impl<'a> Pinned<'a> {
    #[inline(always)]
    pub fn into_item(self) -> Option<PinnedItem<'a>> {
        Some(PinnedItem { item: self.entry.item()?, _pin: self._pin })
    }

    #[inline(always)]
    pub fn entry(&self) -> Entry<'_> {
        self.entry
    }
}

/// The search has to start again, or go further.
struct Unsure;

impl<K, S, L: Default> Table<K, S, L> {
    #[cfg_attr(not(debug_assertions), inline(always))]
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

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn find(&self, hash: u64, matches: impl Fn(&K) -> bool + Copy) -> Option<Pinned<'a>> {
        let pin = self.thread.pin();
        let read = Read { hazard: pin.hazard(), published: &self.table.shard(hash).root };
        let hash = ShortHash::of(hash);
        // SAFETY: `check` shows only entries that are protected, and their keys have this type.
        let matches = move |header| matches(unsafe { &*key_of(header) });
        let header = read.find_at_once(hash, matches).unwrap_or_else(|Unsure| {
            hint::cold_path();
            read.find(hash, matches)
        })?;
        // SAFETY: the pin protects the entry, which is lent out only while the pin is held.
        let entry =
            unsafe { Entry::new(header, size_of::<Keyed<K>>(), &self.table.entry_type.item) };
        Some(Pinned { entry, _pin: pin })
    }
}

/// One search of one shard.
struct Read<'a> {
    hazard: &'a Hazard,
    published: &'a AtomicPtr<Bucket<Header>>,
}

type Found = Option<NonNull<Header>>;

impl Read<'_> {
    /// Looks at one slot, without a loop.
    #[inline(always)]
    fn find_at_once(
        &self,
        hash: ShortHash,
        matches: impl Fn(NonNull<Header>) -> bool,
    ) -> Result<Found, Unsure> {
        let guess = Root(self.published.load(Relaxed));
        if !guess.allows_light_fence() {
            return Err(Unsure);
        }
        let root = self.protect_index(guess, barrier::light)?;
        // SAFETY: the index is protected.
        match unsafe { root.first_look(hash) } {
            FirstLook::Slot(slot) => {
                self.check(root, slot, matches, barrier::light)?.ok_or(Unsure).map(Some)
            }
            FirstLook::None => Ok(None),
            FirstLook::Unsure => Err(Unsure),
        }
    }

    /// Takes `matches` by value, so that the caller can keep the key in registers.
    #[inline(never)]
    fn find(self, hash: ShortHash, matches: impl Fn(NonNull<Header>) -> bool) -> Found {
        self.search(hash, &matches)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn search(self, hash: ShortHash, matches: &dyn Fn(NonNull<Header>) -> bool) -> Found {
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
    fn protect_index(&self, guess: Root<Header>, fence: impl Fn()) -> Result<Root<Header>, Unsure> {
        self.hazard.protect_index(guess.0.addr());
        fence();
        let root = Root(self.published.load(Acquire));
        if root.0 == guess.0 { Ok(root) } else { Err(Unsure) }
    }

    /// The entry in a slot of the protected index `root`, if it is the one wanted.
    #[inline(always)]
    fn check(
        &self,
        root: Root<Header>,
        slot: &AtomicPtr<Header>,
        matches: impl Fn(NonNull<Header>) -> bool,
        fence: impl Fn(),
    ) -> Result<Found, Unsure> {
        let guess = slot.load(Relaxed);
        self.hazard.protect_entry(guess.addr());
        fence();
        let entry = slot.load(Acquire);
        // The writer does not unlink entries from an index that it has replaced.
        if entry != guess || self.published.load(Relaxed) != root.0 {
            return Err(Unsure);
        }
        // It was still linked after it had been protected, and so is safe to use.
        Ok(NonNull::new(entry).filter(|&entry| matches(entry)))
    }
}
