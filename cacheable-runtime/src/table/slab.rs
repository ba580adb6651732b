//! Numbered places for entries. They never move, so that readers can hold pointers to them.
//!
//! A new entry takes the lowest vacant place, so that the high blocks of a shrinking table empty.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::{iter, mem};

use super::entry::{EntryType, Header, MAX_IDS, NewEntry};

/// Places are allocated this many at a time.
pub(crate) const BLOCK: u32 = 16;

#[derive(Clone, Copy, Default)]
struct Block {
    /// `None` while its memory has been given back.
    first: Option<NonNull<u8>>,
    /// A bit for each place that holds an entry.
    filled: u16,
    /// A bit for each filled place that has not been retired.
    live: u16,
    /// A bit for each filled place that must stay so for as long as the slab lives.
    kept: u16,
}

pub(super) struct Slab {
    blocks: Vec<Block>,
    /// A bit for each block that has a vacant place. None is set in a word before `first_open`.
    open: Vec<u64>,
    first_open: u32,
    len: u32,
    place: Layout,
    pub entry_type: EntryType,
}

#[inline]
fn split(id: u32) -> (usize, u32) {
    ((id / BLOCK) as usize, id % BLOCK)
}

/// The ids of the places that `marks` has a bit for.
fn ids_in(block: usize, marks: u16) -> impl Iterator<Item = u32> {
    let remaining = iter::successors(Some(marks), |marks| Some(marks & marks.wrapping_sub(1)));
    let remaining = remaining.take_while(|&marks| marks != 0);
    remaining.map(move |marks| block as u32 * BLOCK + marks.trailing_zeros())
}

impl Slab {
    pub fn new(entry_type: EntryType) -> Self {
        Self {
            blocks: Vec::new(),
            open: Vec::new(),
            first_open: 0,
            len: 0,
            place: entry_type.layout(),
            entry_type,
        }
    }

    /// The number of live entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Every id is below this.
    pub fn end(&self) -> u32 {
        self.blocks.len() as u32 * BLOCK
    }

    #[inline]
    pub fn needs_drop(&self) -> bool {
        self.entry_type.needs_drop
    }

    fn block_layout(&self) -> Layout {
        let size = self.place.size().saturating_mul(BLOCK as usize);
        Layout::from_size_align(size, self.place.align()).expect("a block fits in memory")
    }

    /// The place of an id in an allocated block.
    #[inline(always)]
    pub fn address(&self, id: u32) -> NonNull<Header> {
        let (block, place) = split(id);
        let first = self.blocks[block].first.expect("the block is allocated");
        // SAFETY: `split` gives only places within a block.
        unsafe { first.add(place as usize * self.place.size()).cast() }
    }

    /// A live entry.
    #[inline]
    pub fn get(&self, id: u32) -> Option<NonNull<Header>> {
        let (block, place) = split(id);
        (self.blocks.get(block)?.live >> place & 1 == 1).then(|| self.address(id))
    }

    /// The live ids, in order, from the block of `start` on.
    pub fn live_from(&self, start: u32) -> impl Iterator<Item = u32> {
        let blocks = self.blocks.iter().enumerate().skip(split(start).0);
        blocks.flat_map(|(number, block)| ids_in(number, block.live))
    }

    /// Whether an `insert` has a place to go.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.end() < MAX_IDS || self.open[self.first_open as usize..].iter().any(|&word| word != 0)
    }

    #[inline(always)]
    pub fn insert(&mut self, entry: NewEntry<'_>) -> (u32, NonNull<Header>) {
        let number = self.open_block();
        let place = self.blocks[number].filled.trailing_ones();
        let id = number as u32 * BLOCK + place;
        let address = self.address(id);
        // SAFETY: nobody points to a vacant place.
        unsafe { self.entry_type.write(address, entry, id) };
        let block = &mut self.blocks[number];
        block.filled |= 1 << place;
        block.live |= 1 << place;
        self.open[number / 64] &= !(u64::from(block.filled == u16::MAX) << (number % 64));
        self.len += 1;
        (id, address)
    }

    /// The lowest block with a vacant place, allocated.
    #[inline(always)]
    fn open_block(&mut self) -> usize {
        let number = loop {
            match self.open.get(self.first_open as usize) {
                Some(0) => self.first_open += 1,
                Some(word) => break self.first_open as usize * 64 + word.trailing_zeros() as usize,
                None => self.add_block(),
            }
        };
        if self.blocks[number].first.is_none() {
            self.allocate(number);
        }
        number
    }

    #[cold]
    fn add_block(&mut self) {
        assert!(self.end() < MAX_IDS, "the caller has checked for room");
        self.blocks.push(Block::default());
        self.open.resize(self.blocks.len().div_ceil(64), 0);
        self.mark_open(self.blocks.len() - 1);
    }

    #[cold]
    fn allocate(&mut self, number: usize) {
        // SAFETY: a header is not empty, so neither is a block.
        let first = NonNull::new(unsafe { alloc::alloc(self.block_layout()) });
        self.blocks[number].first =
            first.or_else(|| alloc::handle_alloc_error(self.block_layout()));
    }

    #[inline]
    fn mark_open(&mut self, number: usize) {
        self.open[number / 64] |= 1 << (number % 64);
        self.first_open = self.first_open.min(number as u32 / 64);
    }

    /// Hides a live entry from `get`, but leaves it in its place. Returns whether it may be freed.
    #[inline]
    pub fn retire(&mut self, id: u32) -> bool {
        let (block, place) = split(id);
        let block = &mut self.blocks[block];
        block.live &= !(1 << place);
        self.len -= 1;
        block.kept >> place & 1 == 0
    }

    /// Retires every entry, and adds those that may be freed to `retired`.
    pub fn retire_all(&mut self, retired: &mut Vec<u32>) {
        retired.reserve(self.len());
        for (number, block) in self.blocks.iter_mut().enumerate() {
            retired.extend(ids_in(number, mem::take(&mut block.live) & !block.kept));
        }
        self.len = 0;
    }

    /// Makes `retire` refuse every entry that is live now.
    pub fn keep_live_entries(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.kept |= block.live);
    }

    /// # Safety
    /// The entry must be retired, out of every reader's reach, and dropped if it needs that.
    #[inline]
    pub unsafe fn vacate(&mut self, id: u32) {
        let (block, place) = split(id);
        self.blocks[block].filled &= !(1 << place);
        self.mark_open(block);
    }

    /// Gives back the memory of the empty blocks.
    pub fn shrink(&mut self) {
        let layout = self.block_layout();
        let empty = self.blocks.iter_mut().filter(|block| block.filled == 0);
        for first in empty.filter_map(|block| block.first.take()) {
            // SAFETY: `allocate` made it with this layout, and it holds nothing.
            unsafe { alloc::dealloc(first.as_ptr(), layout) };
        }
        let len =
            self.blocks.iter().rposition(|block| block.filled != 0).map_or(0, |last| last + 1);
        self.blocks.truncate(len);
        self.blocks.shrink_to_fit();
        (self.open, self.first_open) = (vec![0; len.div_ceil(64)], 0);
        for number in 0..len {
            if self.blocks[number].filled != u16::MAX {
                self.mark_open(number);
            }
        }
    }

    /// Only for `drop`. After a panic, another call goes on from the next entry.
    fn drop_entries(&mut self) {
        for number in 0..self.blocks.len() {
            for id in ids_in(number, if self.needs_drop() { self.blocks[number].filled } else { 0 })
            {
                self.blocks[number].filled &= !(1 << split(id).1);
                // SAFETY: the place was filled, and a slab is dropped only once it is out of reach.
                unsafe { self.entry_type.drop_entry(self.address(id)) };
            }
            self.blocks[number].filled = 0;
        }
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        /// Finishes the job if an entry's `Drop` panics, as a `Vec` would.
        struct Rest<'a>(&'a mut Slab);

        impl Drop for Rest<'_> {
            fn drop(&mut self) {
                self.0.drop_entries();
                self.0.shrink();
            }
        }

        Rest(self).0.drop_entries();
    }
}
