//! Finds an entry by its hash, usually within one cache line.
//!
//! A bucket has seven pointers and a word with a one-byte tag for each. The word's last byte counts
//! the entries that found the bucket full and moved on, so a search knows when to stop and a
//! removal leaves no tombstone.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

const SLOTS: usize = 7;
const LOW_BITS: u64 = 0x0001_0101_0101_0101;
const HIGH_BITS: u64 = LOW_BITS << 7;
const ONE_OVERFLOW: u64 = 1 << 56;
/// A count that reaches this has lost track, and stays.
const MANY_OVERFLOWS: u64 = 0xff << 56;

#[repr(C, align(64))]
struct Bucket<T> {
    tags: AtomicU64,
    slots: [AtomicPtr<T>; SLOTS],
}

pub(super) struct Index<T> {
    /// A power of two of them.
    buckets: Box<[Bucket<T>]>,
}

#[inline(always)]
fn tag(hash: u32) -> u64 {
    u64::from(hash >> 25) | 0x80
}

/// Marks each slot that has the tag of `hash`, and rarely one more.
#[inline(always)]
fn candidates(tags: u64, hash: u32) -> u64 {
    let difference = tags ^ (tag(hash) * LOW_BITS);
    difference.wrapping_sub(LOW_BITS) & !difference & HIGH_BITS
}

#[inline(always)]
fn first_slot(marks: u64) -> usize {
    marks.trailing_zeros() as usize / 8
}

impl<T> Index<T> {
    pub fn with_buckets(count: usize) -> Self {
        assert!(count.is_power_of_two());
        let empty = |_| Bucket { tags: AtomicU64::new(0), slots: Default::default() };
        Self { buckets: (0..count).map(empty).collect() }
    }

    pub fn buckets(&self) -> usize {
        self.buckets.len()
    }

    /// How many entries it takes before searches get long.
    pub fn room(&self) -> usize {
        self.buckets.len() * 5
    }

    #[inline(always)]
    fn bucket(&self, hash: u32, step: usize) -> &Bucket<T> {
        let position = (hash as usize).wrapping_add(step) & (self.buckets.len() - 1);
        // SAFETY: there is at least one bucket, so the mask keeps `position` below the length.
        unsafe { self.buckets.get_unchecked(position) }
    }

    /// # Safety
    /// Every entry that is linked at any moment of the call must stay valid until it returns.
    #[inline(always)]
    pub unsafe fn find(&self, hash: u32, matches: impl Fn(&T) -> bool) -> Option<NonNull<T>> {
        let mut step = 0;
        loop {
            let bucket = self.bucket(hash, step);
            let tags = bucket.tags.load(Acquire);
            let mut candidates = candidates(tags, hash);
            while candidates != 0 {
                // SAFETY: `HIGH_BITS` marks only the first seven bytes.
                let slot = unsafe { bucket.slots.get_unchecked(first_slot(candidates)) };
                let entry = NonNull::new(slot.load(Acquire));
                // SAFETY: the caller vouches for the entry.
                if entry.is_some_and(|entry| matches(unsafe { entry.as_ref() })) {
                    return entry;
                }
                candidates &= candidates - 1;
            }
            step += 1;
            if tags < ONE_OVERFLOW || step == self.buckets.len() {
                return None;
            }
        }
    }

    /// For the writer only, and only while there is `room`.
    pub fn link(&self, hash: u32, entry: NonNull<T>) {
        for step in 0.. {
            let bucket = self.bucket(hash, step);
            let tags = bucket.tags.load(Relaxed);
            let vacant = !tags & HIGH_BITS;
            if vacant != 0 {
                let slot = first_slot(vacant);
                bucket.slots[slot].store(entry.as_ptr(), Release);
                return bucket.tags.store(tags | tag(hash) << (8 * slot), Release);
            }
            if tags < MANY_OVERFLOWS {
                bucket.tags.store(tags + ONE_OVERFLOW, Release);
            }
        }
    }

    /// For the writer only, and only with an entry that is linked.
    pub fn unlink(&self, hash: u32, entry: NonNull<T>) {
        for step in 0.. {
            let bucket = self.bucket(hash, step);
            let tags = bucket.tags.load(Relaxed);
            let mut candidates = candidates(tags, hash);
            while candidates != 0 {
                let slot = first_slot(candidates);
                if bucket.slots[slot].load(Relaxed) == entry.as_ptr() {
                    bucket.slots[slot].store(ptr::null_mut(), Release);
                    return bucket.tags.store(tags & !(0xff << (8 * slot)), Release);
                }
                candidates &= candidates - 1;
            }
            if tags < MANY_OVERFLOWS {
                bucket.tags.store(tags - ONE_OVERFLOW, Release);
            }
        }
    }
}
