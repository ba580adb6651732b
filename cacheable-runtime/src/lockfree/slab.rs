//! Numbered places that never move, so that readers can hold pointers to them.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

/// Places are allocated this many at a time.
pub(crate) const BLOCK: u32 = 16;

#[repr(C, align(64))]
struct Places<T>([MaybeUninit<T>; BLOCK as usize]);

struct Block<T> {
    /// Raw, because a `Box` would claim to be the only way to the places.
    first: NonNull<T>,
    /// A bit for each place that holds a value.
    filled: u16,
    /// A bit for each filled place that has not been retired.
    live: u16,
}

pub(super) struct Slab<T> {
    blocks: Vec<Block<T>>,
    vacant: Vec<u32>,
    len: usize,
}

fn split(id: u32) -> (usize, usize) {
    ((id / BLOCK) as usize, (id % BLOCK) as usize)
}

impl<T> Slab<T> {
    pub const fn new() -> Self {
        Self { blocks: Vec::new(), vacant: Vec::new(), len: 0 }
    }

    /// The number of live values.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, id: u32) -> Option<&T> {
        let (block, place) = split(id);
        let block = self.blocks.get(block)?;
        // SAFETY: a live place is within its block and filled.
        (block.live >> place & 1 == 1).then(|| unsafe { block.first.add(place).as_ref() })
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.blocks.len() as u32 * BLOCK).filter_map(|id| self.get(id))
    }

    pub fn insert(&mut self, make: impl FnOnce(u32) -> T) -> &T {
        let id = self.vacant.pop().unwrap_or_else(|| self.grow());
        let value = make(id);
        let (block, place) = split(id);
        let block = &mut self.blocks[block];
        block.filled |= 1 << place;
        block.live |= 1 << place;
        self.len += 1;
        // SAFETY: a vacant place is within its block, and nobody points to it.
        unsafe {
            block.first.add(place).write(value);
            block.first.add(place).as_ref()
        }
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let end = u32::try_from((self.blocks.len() + 1) * BLOCK as usize);
        let end = end.expect("a cached method holds fewer than 2^32 entries");
        self.blocks.push(Block {
            first: NonNull::from(Box::leak(Box::<Places<T>>::new_uninit())).cast(),
            filled: 0,
            live: 0,
        });
        self.vacant.extend((end - BLOCK + 1..end).rev());
        end - BLOCK
    }

    /// Hides a live value from `get`, but leaves it in its place.
    pub fn retire(&mut self, id: u32) {
        let (block, place) = split(id);
        self.blocks[block].live &= !(1 << place);
        self.len -= 1;
    }

    /// # Safety
    /// `id` must be retired, not yet taken, and out of every reader's reach.
    pub unsafe fn take(&mut self, id: u32) -> T {
        let (block, place) = split(id);
        let block = &mut self.blocks[block];
        block.filled &= !(1 << place);
        self.vacant.push(id);
        // SAFETY: the place was filled, and is now marked as empty.
        unsafe { block.first.add(place).read() }
    }
}

impl<T> Drop for Block<T> {
    fn drop(&mut self) {
        // SAFETY: `first` came from a box of this layout.
        let mut places = unsafe { Box::from_raw(self.first.cast::<Places<T>>().as_ptr()) };
        for (place, value) in places.0.iter_mut().enumerate() {
            if self.filled >> place & 1 == 1 {
                // SAFETY: the place is filled.
                unsafe { value.assume_init_drop() };
            }
        }
    }
}
