//! Finds an entry by its hash, usually within one cache line.
//!
//! A bucket has seven pointers and a word with a one-byte tag for each. The word's last byte counts
//! the entries that found the bucket full and moved on, so a search knows when to stop and a
//! removal leaves no tombstone.

use std::ops::ControlFlow;
use std::ptr::{self, NonNull};

use crate::sync::atomic::Ordering::{Relaxed, Release};
use crate::sync::atomic::{AtomicPtr, AtomicU64};

const SLOTS: usize = 7;
/// With more entries than this, too many overflow their buckets, which searches mispredict.
const ROOM_PER_PAIR: usize = 9;
const LOW_BITS: u64 = 0x0001_0101_0101_0101;
const HIGH_BITS: u64 = LOW_BITS << 7;
const ONE_OVERFLOW: u64 = 1 << 56;
/// A count that reaches this has lost track, and stays.
const MANY_OVERFLOWS: u64 = 0xff << 56;

/// The part of a key's hash that an entry keeps. Its high bits pick the bucket, its low ones the tag.
#[derive(Clone, Copy)]
pub(crate) struct ShortHash(u32);

impl ShortHash {
    pub(super) const BITS: u32 = 30;
    const MAX: u32 = (1 << Self::BITS) - 1;

    #[inline(always)]
    pub fn of(hash: u64) -> Self {
        Self(hash as u32 & Self::MAX)
    }

    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.0
    }

    #[inline(always)]
    fn tag(self) -> u64 {
        u64::from(self.0 as u8 | 0x80)
    }

    /// Marks each slot that has this tag, and rarely one more.
    #[inline(always)]
    fn candidates(self, tags: u64) -> u64 {
        // Only a slot that is in use has its high bit set, and keeps it here if the rest is not zero.
        let difference = tags ^ (u64::from(self.0 & 0x7f) * LOW_BITS);
        !difference.wrapping_sub(LOW_BITS) & tags & HIGH_BITS
    }
}

#[inline(always)]
fn first_slot(marks: u64) -> usize {
    marks.trailing_zeros() as usize / 8
}

#[repr(C, align(64))]
pub(super) struct Bucket<T> {
    tags: AtomicU64,
    slots: [AtomicPtr<T>; SLOTS],
}

/// What is allocated, for its alignment.
#[repr(C, align(128))]
struct Pair<T>([Bucket<T>; 2]);

/// All that a reader needs of an index, in one word: the address of its buckets, and in the low
/// bits which alignment leaves free, their number and a flag.
///
/// That number is two or three times a power of two, so an index need not double when it grows.
pub(super) struct Root<T>(pub *mut Bucket<T>);

impl<T> Clone for Root<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Root<T> {}

impl<T> Root<T> {
    /// How far a hash, times two or three, is shifted to give its bucket.
    const SHIFT: usize = 31;
    /// Set if readers may use the light fence.
    const LIGHT: usize = 32;
    const TIMES_THREE: usize = 64;

    pub const EMPTY: Self = Self(ptr::null_mut());

    #[inline(always)]
    pub fn allows_light_fence(self) -> bool {
        self.0.addr() & Self::LIGHT != 0
    }

    pub fn with_light_fence(self, allowed: bool) -> Self {
        Self(self.0.map_addr(|address| address | if allowed { Self::LIGHT } else { 0 }))
    }

    #[inline(always)]
    fn first_bucket(self) -> *mut Bucket<T> {
        self.0.map_addr(|address| address & !(Self::SHIFT | Self::LIGHT | Self::TIMES_THREE))
    }

    /// Scales a number below `1 << ShortHash::BITS` to one below the number of buckets.
    #[inline(always)]
    fn scale(self, number: u32) -> u32 {
        let factor = 2 + u32::from(self.0.addr() & Self::TIMES_THREE != 0);
        (number * factor) >> (self.0.addr() & Self::SHIFT)
    }

    #[inline(always)]
    fn buckets(self) -> u32 {
        self.scale(1 << ShortHash::BITS)
    }

    /// Visits the buckets that an entry of this hash may be in, in order, until `visit` breaks.
    ///
    /// # Safety
    /// The root must be that of an index which lives for all of `'a`.
    #[inline(always)]
    unsafe fn probe<'a, R>(
        self,
        hash: ShortHash,
        mut visit: impl FnMut(&'a Bucket<T>) -> ControlFlow<Option<R>>,
    ) -> Option<R>
    where
        T: 'a,
    {
        let (first, home) = (self.first_bucket(), self.scale(hash.0));
        let mut position = home;
        loop {
            // SAFETY: the position is below the number of buckets, which the caller vouches for.
            if let ControlFlow::Break(result) = visit(unsafe { &*first.add(position as usize) }) {
                return result;
            }
            position = if position + 1 < self.buckets() { position + 1 } else { 0 };
            if position == home {
                return None;
            }
        }
    }

    /// The first step of `search`, which settles nearly every search without a loop.
    ///
    /// # Safety
    /// As for `probe`.
    #[inline(always)]
    pub unsafe fn first_look<'a>(self, hash: ShortHash) -> FirstLook<'a, T> {
        // SAFETY: the caller vouches for the index.
        let bucket = unsafe { self.probe(hash, |bucket| ControlFlow::Break(Some(bucket))) };
        let Some(bucket) = bucket else { return FirstLook::Unsure };
        let tags = bucket.tags.load(Relaxed);
        match hash.candidates(tags) {
            0 if tags < ONE_OVERFLOW => FirstLook::None,
            0 => FirstLook::Unsure,
            candidates => FirstLook::Slot(&bucket.slots[first_slot(candidates)]),
        }
    }

    /// Shows `check` each slot that may hold an entry of this hash, until it gives a result.
    ///
    /// # Safety
    /// As for `probe`.
    #[inline(always)]
    pub unsafe fn search<'a, R>(
        self,
        hash: ShortHash,
        mut check: impl FnMut(&'a AtomicPtr<T>) -> Option<R>,
    ) -> Option<R>
    where
        T: 'a,
    {
        // SAFETY: the caller vouches for the index.
        unsafe {
            self.probe(
                hash,
                #[inline(always)]
                |bucket| {
                    // Tags are only hints: whoever follows a slot's pointer checks the key.
                    let tags = bucket.tags.load(Relaxed);
                    let mut candidates = hash.candidates(tags);
                    while candidates != 0 {
                        if let found @ Some(_) = check(&bucket.slots[first_slot(candidates)]) {
                            return ControlFlow::Break(found);
                        }
                        candidates &= candidates - 1;
                    }
                    match tags < ONE_OVERFLOW {
                        true => ControlFlow::Break(None),
                        false => ControlFlow::Continue(()),
                    }
                },
            )
        }
    }
}

pub(super) enum FirstLook<'a, T> {
    /// There may be more after it.
    Slot(&'a AtomicPtr<T>),
    None,
    Unsure,
}

/// The memory for an index, cleared a little at a time: a large one's page faults take milliseconds.
pub(super) struct Blank<T> {
    cleared: Vec<Pair<T>>,
    pairs: usize,
    flags: usize,
}

impl<T> Blank<T> {
    pub fn with_room(entries: usize) -> Self {
        let wanted = entries.div_ceil(ROOM_PER_PAIR).max(1);
        let mut pairs = wanted.next_power_of_two();
        let mut flags = (ShortHash::BITS - pairs.ilog2()) as usize;
        if pairs / 4 * 3 >= wanted {
            (pairs, flags) = (pairs / 4 * 3, (flags + 1) | Root::<T>::TIMES_THREE);
        }
        Self { cleared: Vec::with_capacity(pairs), pairs, flags }
    }

    /// Clears up to `count` more pairs of buckets, and returns the index if that was all.
    pub fn clear(mut self, count: usize) -> Result<Index<T>, Self> {
        let empty = || Bucket { tags: AtomicU64::new(0), slots: Default::default() };
        let len = self.pairs.min(self.cleared.len().saturating_add(count));
        self.cleared.resize_with(len, || Pair([empty(), empty()]));
        if len < self.pairs {
            return Err(self);
        }
        let first = Box::into_raw(self.cleared.into_boxed_slice()).cast::<Bucket<T>>();
        let root = Root(first.map_addr(|address| address | self.flags));
        assert_eq!(root.buckets() as usize, 2 * self.pairs);
        Ok(Index(root))
    }
}

/// Owns the buckets. Not through a `Box`, which would claim that nobody else points to them.
pub(super) struct Index<T>(Root<T>);

impl<T> Index<T> {
    #[inline]
    pub fn root(&self) -> Root<T> {
        self.0
    }

    #[inline]
    pub fn room(&self) -> usize {
        self.0.buckets() as usize / 2 * ROOM_PER_PAIR
    }

    /// The index must not be full.
    #[inline]
    pub fn link(&mut self, hash: ShortHash, entry: NonNull<T>) {
        let link = |bucket: &Bucket<T>| {
            let tags = bucket.tags.load(Relaxed);
            let vacant = !tags & HIGH_BITS;
            if vacant != 0 {
                let slot = first_slot(vacant);
                publish(&bucket.slots[slot], entry);
                bucket.tags.store(tags | hash.tag() << (8 * slot), Relaxed);
                return ControlFlow::Break(Some(()));
            }
            if tags < MANY_OVERFLOWS {
                bucket.tags.store(tags + ONE_OVERFLOW, Relaxed);
            }
            ControlFlow::Continue(())
        };
        // SAFETY: this index is borrowed.
        unsafe { self.0.probe(hash, link) }.expect("an index grows before it is full");
    }

    /// Takes out a linked entry. With a `successor` of the same hash, no reader finds the slot empty.
    #[inline]
    pub fn unlink(&mut self, hash: ShortHash, entry: NonNull<T>, successor: Option<NonNull<T>>) {
        let unlink = |bucket: &Bucket<T>| {
            let tags = bucket.tags.load(Relaxed);
            let mut candidates = hash.candidates(tags);
            while candidates != 0 {
                let slot = first_slot(candidates);
                if bucket.slots[slot].load(Relaxed) == entry.as_ptr() {
                    match successor {
                        Some(successor) => publish(&bucket.slots[slot], successor),
                        None => {
                            bucket.slots[slot].store(ptr::null_mut(), Relaxed);
                            bucket.tags.store(tags & !(0xff << (8 * slot)), Relaxed);
                        }
                    }
                    return ControlFlow::Break(Some(()));
                }
                candidates &= candidates - 1;
            }
            if successor.is_none() && tags < MANY_OVERFLOWS {
                bucket.tags.store(tags - ONE_OVERFLOW, Relaxed);
            }
            ControlFlow::Continue(())
        };
        // SAFETY: this index is borrowed.
        unsafe { self.0.probe(hash, unlink) }.expect("only linked entries are unlinked");
    }
}

/// Releases, so that a reader which finds the entry sees it written.
#[inline(always)]
fn publish<T>(slot: &AtomicPtr<T>, entry: NonNull<T>) {
    slot.store(entry.as_ptr(), Release);
}

impl<T> Drop for Index<T> {
    fn drop(&mut self) {
        let (first, pairs) = (self.0.first_bucket().cast::<Pair<T>>(), self.0.buckets() / 2);
        // SAFETY: this is the box from `Blank::clear`.
        drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(first, pairs as usize)) });
    }
}
