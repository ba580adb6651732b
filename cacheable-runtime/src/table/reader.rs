//! Finding an entry without a lock.

use std::hint;
use std::ptr::NonNull;

use super::Table;
use super::entry::{Entry, Header, ItemType};
use super::index::{Root, ShortHash};
use crate::reclaim::{Lane, Pin};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sync::atomic::fence;
use crate::sync::barrier;

/// One thread's access to a table.
pub(crate) struct Reader<'a, K, S, L> {
    table: &'a Table<K, S, L>,
    lane: &'a Lane<L>,
    stays_on_thread: std::marker::PhantomData<*const ()>,
}

/// An entry that is not freed while this lives, even if it is removed.
pub(crate) struct Pinned<'a, K> {
    header: NonNull<Header<K>>,
    item_type: &'a ItemType,
    _pin: Pin<'a>,
}

impl<K> Pinned<'_, K> {
    #[inline(always)]
    pub fn entry(&self) -> Entry<'_, K> {
        // SAFETY: the pin protects the entry.
        unsafe { Entry::new(self.header, self.item_type) }
    }
}

/// The writer has changed what the reader was following.
struct Changed;

impl<K, S, L: Default> Table<K, S, L> {
    #[inline(always)]
    pub fn reader(&self) -> Reader<'_, K, S, L> {
        Reader { table: self, lane: self.readers.lane(), stays_on_thread: Default::default() }
    }
}

impl<'a, K, S, L> Reader<'a, K, S, L> {
    /// What this thread keeps beside its hazards.
    #[inline(always)]
    pub fn local(&self) -> &'a L {
        &self.lane.local
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, matches: impl Fn(&K) -> bool + Copy) -> Option<Pinned<'a, K>> {
        let pin = self.lane.pin();
        let root = self.table.load_root(hash);
        let first_try = match root.allows_light_fence() {
            true => self.table.try_find(&pin, root, hash, matches, barrier::light),
            false => Err(Changed),
        };
        let header = first_try.unwrap_or_else(|Changed| {
            hint::cold_path();
            self.table.find_with_full_fences(&pin, hash, matches)
        })?;
        Some(Pinned { header, item_type: &self.table.item_type, _pin: pin })
    }
}

impl<K, S, L> Table<K, S, L> {
    /// Only a guess, until it has been protected and loaded again.
    #[inline(always)]
    fn load_root(&self, hash: u64) -> Root<Header<K>> {
        Root(self.shard(hash).root.load(Relaxed))
    }

    #[inline(never)]
    fn find_with_full_fences(
        &self,
        pin: &Pin<'_>,
        hash: u64,
        matches: impl Fn(&K) -> bool + Copy,
    ) -> Option<NonNull<Header<K>>> {
        loop {
            let root = Some(self.load_root(hash)).filter(|root| !root.0.is_null())?;
            if let Ok(found) = self.try_find(pin, root, hash, matches, || fence(SeqCst)) {
                return found;
            }
        }
    }

    /// `root` must not be empty, and `fence` must be one that it allows.
    #[inline(always)]
    fn try_find(
        &self,
        pin: &Pin<'_>,
        root: Root<Header<K>>,
        hash: u64,
        matches: impl Fn(&K) -> bool,
        fence: impl Fn(),
    ) -> Result<Option<NonNull<Header<K>>>, Changed> {
        let published = &self.shard(hash).root;
        pin.protect_index(root.0.addr());
        fence();
        let current = Root(published.load(Acquire));
        if current.0 != root.0 {
            return Err(Changed);
        }
        // SAFETY: the index was still published after it was protected. So was each entry that is
        // looked at, in an index that the writer was still keeping up to date.
        let found = unsafe {
            current.search(
                ShortHash::of(hash),
                #[inline(always)]
                |slot| {
                    let guess = slot.load(Relaxed);
                    pin.protect_entry(guess.addr());
                    fence();
                    let entry = slot.load(Acquire);
                    if entry != guess || published.load(Relaxed) != root.0 {
                        return Some(Err(Changed));
                    }
                    NonNull::new(entry).filter(|entry| matches(&entry.as_ref().key)).map(Ok)
                },
            )
        };
        found.transpose()
    }
}
