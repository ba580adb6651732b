//! Numbered places for entries. They never move, so that readers can hold pointers to them.

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::ptr::NonNull;

use super::entry::{Header, ItemType, NewEntry};
use crate::types::AnyValue;

/// Places are allocated this many at a time.
pub(crate) const BLOCK: u32 = 16;

struct Block {
    first: NonNull<u8>,
    /// A bit for each place that holds an entry.
    filled: u16,
    /// A bit for each filled place that has not been retired.
    live: u16,
}

pub(super) struct Slab<K> {
    item_type: ItemType,
    place: Layout,
    blocks: Vec<Block>,
    vacant: Vec<u32>,
    len: usize,
    keys: PhantomData<K>,
}

#[inline]
fn split(id: u32) -> (usize, usize) {
    ((id / BLOCK) as usize, (id % BLOCK) as usize)
}

impl<K> Slab<K> {
    pub fn new(item_type: ItemType) -> Self {
        let place = item_type.entry_layout::<K>();
        Self { item_type, place, blocks: Vec::new(), vacant: Vec::new(), len: 0, keys: PhantomData }
    }

    /// The number of live entries.
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn needs_drop(&self) -> bool {
        std::mem::needs_drop::<K>() || self.item_type.needs_drop
    }

    fn block_layout(&self) -> Layout {
        let size = self.place.size().saturating_mul(BLOCK as usize);
        Layout::from_size_align(size, self.place.align()).expect("a block fits in memory")
    }

    #[inline]
    fn address(&self, block: &Block, place: usize) -> NonNull<Header<K>> {
        // SAFETY: `split` gives only places within a block.
        unsafe { block.first.add(place * self.place.size()).cast() }
    }

    /// A live entry.
    #[inline]
    pub fn get(&self, id: u32) -> Option<NonNull<Header<K>>> {
        let (block, place) = split(id);
        let block = self.blocks.get(block)?;
        (block.live >> place & 1 == 1).then(|| self.address(block, place))
    }

    pub fn ids(&self) -> std::ops::Range<u32> {
        0..self.blocks.len() as u32 * BLOCK
    }

    #[inline]
    pub fn insert(&mut self, entry: NewEntry<'_, K>) -> (u32, NonNull<Header<K>>) {
        assert!(self.item_type.accepts(entry.value), "a method's items have one type");
        let id = self.vacant.pop().unwrap_or_else(|| self.grow());
        let (block, place) = split(id);
        self.blocks[block].filled |= 1 << place;
        self.blocks[block].live |= 1 << place;
        self.len += 1;
        let address = self.address(&self.blocks[block], place);
        // SAFETY: nobody points to a vacant place, and the item was accepted.
        unsafe { self.item_type.write(address, entry, id) };
        (id, address)
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let end = u32::try_from((self.blocks.len() + 1) * BLOCK as usize);
        let end = end.expect("a cached method holds fewer than 2^32 entries");
        // SAFETY: a header is not empty, so neither is a block.
        let first = NonNull::new(unsafe { alloc::alloc(self.block_layout()) });
        let first = first.unwrap_or_else(|| alloc::handle_alloc_error(self.block_layout()));
        self.blocks.push(Block { first, filled: 0, live: 0 });
        self.vacant.extend((end - BLOCK + 1..end).rev());
        end - BLOCK
    }

    /// Hides a live entry from `get`, but leaves it in its place.
    #[inline]
    pub fn retire(&mut self, id: u32) {
        let (block, place) = split(id);
        self.blocks[block].live &= !(1 << place);
        self.len -= 1;
    }

    /// Makes a place vacant, and returns what there is to drop.
    ///
    /// # Safety
    /// The place must be filled, and out of every reader's reach.
    #[inline]
    pub unsafe fn take(&mut self, id: u32) -> Option<(K, AnyValue)> {
        let (block, place) = split(id);
        self.blocks[block].filled &= !(1 << place);
        self.vacant.push(id);
        // SAFETY: the place was filled, and is now marked as empty.
        self.needs_drop()
            .then(|| unsafe { self.item_type.take(self.address(&self.blocks[block], place)) })
    }

    /// Only for `drop`. After a panic, another call goes on from the next entry.
    fn free_blocks(&mut self) {
        while let Some(last) = self.blocks.len().checked_sub(1) {
            while self.needs_drop() && self.blocks[last].filled != 0 {
                let place = self.blocks[last].filled.trailing_zeros() as usize;
                self.blocks[last].filled &= !(1 << place);
                // SAFETY: the place was filled, and a slab is dropped only once it is out of reach.
                drop(unsafe { self.item_type.take(self.address(&self.blocks[last], place)) });
            }
            let block = self.blocks.remove(last);
            // SAFETY: `grow` allocated it with this layout.
            unsafe { alloc::dealloc(block.first.as_ptr(), self.block_layout()) };
        }
    }
}

impl<K> Drop for Slab<K> {
    fn drop(&mut self) {
        /// Finishes the job if an entry's `Drop` panics, as a `Vec` would.
        struct Rest<'a, K>(&'a mut Slab<K>);

        impl<K> Drop for Rest<'_, K> {
            fn drop(&mut self) {
                self.0.free_blocks();
            }
        }

        Rest(self).0.free_blocks();
    }
}
