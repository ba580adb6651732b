//! A sharded hash table whose readers take no lock and write no shared memory, and the map from
//! types that leads a call to it. All of the crate's `unsafe` is here, behind a safe interface.
//!
//! One rule makes the table sound: a writer unlinks a thing at once, but frees it only when no
//! reader can still be using it; see `reclaim`. Against a general concurrent map, it saves a hit
//! its atomic exchange, and a miss its allocation.
#![allow(unsafe_code)]

mod entry;
mod index;
mod reader;
mod retired;
mod slab;
mod type_map;
mod writer;

use std::marker::PhantomData;
use std::sync::Arc;

use entry::EntryType;
pub use entry::ItemType;
pub(crate) use entry::{Header, Item, NewEntry};
use index::Bucket;
pub(crate) use index::ShortHash;
pub(crate) use reader::{Pinned, PinnedItem};
pub(crate) use retired::Urgency;
pub(crate) use slab::BLOCK;
pub(crate) use type_map::{ArcRef, TypeKey, TypeMap};
use writer::Memory;
pub(crate) use writer::Writer;

use crate::reclaim::Readers;
use crate::sync::atomic::AtomicPtr;
use crate::sync::{Lock, LockGuard, OnceBox};

/// The index does not use the bits of a hash from here on.
const SHARD_BITS_START: u32 = 36;

/// Beside its entries, each shard keeps an `S` under its lock, and each thread keeps an `L`.
pub(crate) struct Table<K, S, L> {
    /// A power of two of them.
    shards: Box<[ShardCell<S>]>,
    /// One less than that, at the place in a hash that picks the shard.
    mask: u64,
    readers: Arc<Readers<L>>,
    entry_type: EntryType,
    /// Readers on any thread borrow keys, which a `Lock` alone would not ask `Sync` for.
    keys: PhantomData<K>,
}

struct ShardCell<S> {
    /// The published index, as a `Root`.
    root: AtomicPtr<Bucket<Header>>,
    /// Made by the first write, so that a method with few entries stays small.
    lock: OnceBox<OwnCacheLines<Lock<Locked<S>>>>,
}

#[repr(align(128))]
struct OwnCacheLines<T>(T);

#[repr(C)]
struct Locked<S> {
    memory: Memory,
    state: S,
}

type Held<'a, S> = LockGuard<'a, Locked<S>>;

impl<S> ShardCell<S> {
    fn relock(&self) -> Held<'_, S> {
        self.lock.get().expect("the shard has been locked before").0.lock()
    }
}

impl<K, S, L> Table<K, S, L> {
    pub fn new(shards: usize, item_type: ItemType, readers: Arc<Readers<L>>) -> Self
    where
        K: Send + 'static,
    {
        assert!(shards.is_power_of_two());
        let empty = |_| ShardCell { root: AtomicPtr::default(), lock: OnceBox::new() };
        let (mask, shards) =
            ((shards as u64 - 1) << SHARD_BITS_START, (0..shards).map(empty).collect());
        Self { shards, mask, readers, entry_type: EntryType::of::<K>(item_type), keys: PhantomData }
    }

    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    #[inline(always)]
    pub fn shard_of(&self, hash: u64) -> usize {
        ((hash & self.mask) >> SHARD_BITS_START) as usize
    }

    #[inline(always)]
    fn shard(&self, hash: u64) -> &ShardCell<S> {
        // SAFETY: the mask keeps the number below the length.
        unsafe { self.shards.get_unchecked(self.shard_of(hash)) }
    }

    /// Whether the shard has ever been written to.
    pub fn is_in_use(&self, shard: usize) -> bool {
        self.shards[shard].lock.get().is_some()
    }
}

impl<K, S, L> Table<K, S, L> {
    /// `new_state` runs if the shard has never been locked.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn lock(&self, shard: usize, new_state: impl FnOnce() -> S) -> ShardGuard<'_, S, L> {
        let (cell, Self { entry_type, readers, .. }) = (&self.shards[shard], self);
        let new = || {
            let locked = Locked { memory: Memory::new(*entry_type), state: new_state() };
            Box::new(OwnCacheLines(Lock::new(locked)))
        };
        ShardGuard { held: cell.lock.get_or_init(new).0.lock(), cell, readers }
    }
}

/// A shard whose lock is held. Merely dropping it, as a panic does, leaves the freeing for later.
#[must_use = "end with `unlock`"]
pub(crate) struct ShardGuard<'a, S, L> {
    held: Held<'a, S>,
    cell: &'a ShardCell<S>,
    readers: &'a Readers<L>,
}

impl<S, L> ShardGuard<'_, S, L> {
    #[inline(always)]
    pub fn parts(&mut self) -> (Writer<'_>, &mut S) {
        let Locked { memory, state } = &mut *self.held;
        (Writer { root: &self.cell.root, memory }, state)
    }
}
