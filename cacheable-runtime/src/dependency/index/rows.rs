//! Where rows lie. Each is a run of 32-bit words, so that it takes no more than its shape needs:
//! its owner, the entry's next row, its values, and its two neighbours in each lookup.

use std::iter;
use std::num::NonZeroU32;

/// Rows are allocated this many at a time.
pub(super) const CHUNK: u32 = u64::BITS;

const SLOT: usize = 0;
const HASH: usize = 1;
const SIBLING: usize = 2;
const VALUES: usize = 3;

const NO_OWNER: u32 = u32::MAX;
const DEPTH_BITS: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RowId(NonZeroU32);

impl RowId {
    fn new(chunk: usize, place: u32) -> Self {
        let id = u32::try_from(chunk * CHUNK as usize).expect("memory runs out before the ids do");
        Self(NonZeroU32::MIN.saturating_add(id + place))
    }

    #[inline]
    pub(super) fn chunk(self) -> usize {
        ((self.0.get() - 1) / CHUNK) as usize
    }

    #[inline]
    fn place(self) -> u32 {
        (self.0.get() - 1) % CHUNK
    }

    #[inline]
    fn from_word(word: u32) -> Option<Self> {
        NonZeroU32::new(word).map(Self)
    }

    #[inline]
    fn to_word(row: Option<Self>) -> u32 {
        row.map_or(0, |row| row.0.get())
    }
}

/// The entry that a row belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    /// Stands for a method and one of its shards.
    pub slot: u32,
    /// Enough of the key's hash to find the entry there, or `WHOLE_SHARD`.
    pub hash: u32,
    /// How many levels of cached calls it was built on.
    pub depth: u8,
}

impl Owner {
    pub const WHOLE_SHARD: u32 = u32::MAX;
    const MAX_DEPTH: u8 = (1 << DEPTH_BITS) - 1;
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Before,
    After,
}

#[derive(Default)]
pub(super) struct Rows {
    chunks: Vec<Chunk>,
    vacant: Vec<usize>,
}

#[derive(Default)]
struct Chunk {
    /// Empty while the chunk is vacant.
    words: Box<[u32]>,
    /// A bit for each place that holds a row.
    filled: u64,
    shape: u32,
    columns: u16,
    lookups: u16,
}

impl Chunk {
    #[inline]
    fn stride(&self) -> usize {
        self.words.len() / CHUNK as usize
    }

    #[inline]
    fn link(&self, lookup: usize) -> usize {
        VALUES + usize::from(self.columns) + 2 * lookup
    }
}

impl Rows {
    pub fn add_chunk(&mut self, shape: usize, columns: usize, lookups: usize) -> usize {
        let number = self.vacant.pop().unwrap_or(self.chunks.len());
        self.chunks.resize_with(self.chunks.len().max(number + 1), Chunk::default);
        self.chunks[number] =
            Chunk { shape: shape as u32, columns: columns as u16, ..Chunk::default() };
        self.widen(number, lookups);
        number
    }

    pub fn chunks(&self) -> usize {
        self.chunks.len()
    }

    pub fn remove_chunk(&mut self, chunk: usize) {
        self.chunks[chunk] = Chunk::default();
        self.vacant.push(chunk);
    }

    /// Gives a chunk's rows room for their neighbours in this many lookups.
    pub fn widen(&mut self, chunk: usize, lookups: usize) {
        let chunk = &mut self.chunks[chunk];
        let (old, new) = (chunk.stride(), chunk.link(lookups));
        let mut words = vec![0; new * CHUNK as usize].into_boxed_slice();
        for (from, to) in chunk.words.chunks(old.max(1)).zip(words.chunks_mut(new)) {
            to[..old].copy_from_slice(from);
        }
        (chunk.words, chunk.lookups) = (words, lookups as u16);
    }

    pub fn next_chunk_of(&self, shape: usize, from: usize) -> Option<usize> {
        let is_it = |chunk: &Chunk| chunk.shape as usize == shape && !chunk.words.is_empty();
        Some(from + self.chunks.get(from..)?.iter().position(is_it)?)
    }

    #[inline]
    pub fn shape_of(&self, chunk: usize) -> usize {
        self.chunks[chunk].shape as usize
    }

    #[inline]
    pub fn lookups_of(&self, chunk: usize) -> usize {
        self.chunks[chunk].lookups.into()
    }

    #[inline]
    pub fn len_of(&self, chunk: usize) -> u32 {
        self.chunks[chunk].filled.count_ones()
    }

    pub fn owned_in(&self, chunk: usize) -> Vec<RowId> {
        let filled = (0..CHUNK).filter(|place| self.chunks[chunk].filled >> place & 1 == 1);
        filled
            .map(|place| RowId::new(chunk, place))
            .filter(|&row| self.owner(row).is_some())
            .collect()
    }

    /// Adds a row to a chunk that has a vacancy.
    pub fn fill(
        &mut self,
        chunk: usize,
        Owner { slot, hash, depth }: Owner,
        sibling: Option<RowId>,
        values: impl Iterator<Item = u32>,
    ) -> RowId {
        let filled = &mut self.chunks[chunk].filled;
        let row = RowId::new(chunk, filled.trailing_ones());
        *filled |= 1 << row.place();
        let slot = slot << DEPTH_BITS | u32::from(depth.min(Owner::MAX_DEPTH));
        let (head, rest) = self.words_mut(row).split_at_mut(3);
        head.copy_from_slice(&[slot, hash, RowId::to_word(sibling)]);
        iter::zip(rest, values).for_each(|(place, value)| *place = value);
        row
    }

    /// Returns the row's sibling.
    #[inline]
    pub fn vacate(&mut self, row: RowId) -> Option<RowId> {
        self.chunks[row.chunk()].filled &= !(1 << row.place());
        self.sibling(row)
    }

    #[inline]
    fn words(&self, row: RowId) -> &[u32] {
        let chunk = &self.chunks[row.chunk()];
        &chunk.words[row.place() as usize * chunk.stride()..]
    }

    #[inline]
    fn words_mut(&mut self, row: RowId) -> &mut [u32] {
        let chunk = &mut self.chunks[row.chunk()];
        let start = row.place() as usize * chunk.stride();
        &mut chunk.words[start..]
    }

    #[inline]
    pub fn owner(&self, row: RowId) -> Option<Owner> {
        let words = self.words(row);
        let (slot, depth) = (words[SLOT] >> DEPTH_BITS, words[SLOT] as u8 & Owner::MAX_DEPTH);
        (words[SLOT] != NO_OWNER).then_some(Owner { slot, hash: words[HASH], depth })
    }

    #[inline]
    pub fn disown(&mut self, row: RowId) {
        self.words_mut(row)[SLOT] = NO_OWNER;
    }

    #[inline]
    pub fn sibling(&self, row: RowId) -> Option<RowId> {
        RowId::from_word(self.words(row)[SIBLING])
    }

    #[inline]
    pub fn values(&self, row: RowId) -> impl Iterator<Item = u32> + Clone {
        self.words(row)[VALUES..self.chunks[row.chunk()].link(0)].iter().copied()
    }

    #[inline]
    pub fn neighbour(&self, row: RowId, lookup: usize, side: Side) -> Option<RowId> {
        RowId::from_word(self.words(row)[self.chunks[row.chunk()].link(lookup) + side as usize])
    }

    #[inline]
    pub fn set_neighbour(&mut self, row: RowId, lookup: usize, side: Side, to: Option<RowId>) {
        let word = self.chunks[row.chunk()].link(lookup) + side as usize;
        self.words_mut(row)[word] = RowId::to_word(to);
    }
}
