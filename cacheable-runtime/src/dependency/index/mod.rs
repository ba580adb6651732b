//! The patterns that stored entries depend on, arranged so that a write finds those that it reaches.
//!
//! Each pattern is a *row*. The rows of one *shape*, which is a table and a set of columns, lie
//! together. A write names some of those columns, and the shape has a *lookup* for each such subset
//! that a write has used. So a write costs one hash probe for each shape of its table.

mod lookup;
mod rows;

use std::collections::{BTreeSet, HashMap};

use foldhash::fast::RandomState;
use lookup::Lookup;
use rows::{CHUNK, Rows};
pub(crate) use rows::{Owner, RowId};
use smallvec::SmallVec;

use crate::pattern::{ANY_TABLE, CALLS, Digests, Mask, Pattern, Patterns, TableId, Term};

/// How many rows one search returns, to keep the lock brief.
const FOUND_PER_SEARCH: usize = 64;
/// How many chunks one search adds to a new lookup, for the same reason.
const CHUNKS_PER_SEARCH: usize = 8;

pub(super) type Found = SmallVec<[(RowId, Owner); 4]>;

#[derive(Default)]
pub(super) struct Index {
    rows: Rows,
    shapes: Vec<Shape>,
    by_table: HashMap<TableId, SmallVec<[usize; 4]>, RandomState>,
    /// The shape of the entries that read every table, once there is one.
    any_table: Option<usize>,
}

struct Shape {
    table: TableId,
    columns: Digests,
    len: usize,
    /// Its chunks that have a vacancy. The lowest fills first, so that the others can empty.
    open: BTreeSet<usize>,
    lookups: Vec<Lookup>,
    /// The chunks from this one on may lack the newest lookups.
    unlinked_from: Option<usize>,
}

impl Index {
    /// Adds one entry's patterns, and returns the first of its rows, which leads to the others.
    pub fn add(&mut self, owner: Owner, patterns: &[Pattern]) -> Option<RowId> {
        patterns.iter().fold(None, |next, pattern| {
            let number = self.shape_of(pattern);
            let Shape { columns, open, lookups, len, .. } = &mut self.shapes[number];
            let chunk = open.first().copied().unwrap_or_else(|| {
                let chunk = self.rows.add_chunk(number, columns.len(), lookups.len());
                open.insert(chunk);
                chunk
            });
            let row = self.rows.fill(chunk, owner, next, pattern.values());
            if self.rows.len_of(chunk) == CHUNK {
                open.remove(&chunk);
            }
            *len += 1;
            let linked = &mut lookups[..self.rows.lookups_of(chunk)];
            linked.iter_mut().for_each(|lookup| lookup.link(&mut self.rows, row));
            Some(row)
        })
    }

    fn shape_of(&mut self, pattern: &Pattern) -> usize {
        let known = self.by_table.entry(pattern.table).or_default();
        let is_it = |&it: &usize| self.shapes[it].columns.iter().copied().eq(pattern.columns());
        known.iter().copied().find(is_it).unwrap_or_else(|| {
            let (table, columns): (_, Digests) = (pattern.table, pattern.columns().collect());
            // An insert names every column, so that lookup is better not left to the first write.
            let all = Mask::MAX.unbounded_shr(Mask::BITS - columns.len() as u32);
            let lookups = Vec::from_iter((table != CALLS && all != 0).then(|| Lookup::new(0, all)));
            let (number, open) = (self.shapes.len(), BTreeSet::new());
            self.shapes.push(Shape { table, columns, len: 0, open, lookups, unlinked_from: None });
            self.any_table = self.any_table.or((table == ANY_TABLE).then_some(number));
            known.push(number);
            number
        })
    }

    /// Removes the rows of one entry, and returns how many there were.
    pub fn remove(&mut self, first: RowId) -> usize {
        let (mut next, mut removed) = (Some(first), 0);
        while let Some(row) = next {
            self.detach(row);
            next = self.rows.vacate(row);
            let chunk = row.chunk();
            let Shape { open, len, .. } = &mut self.shapes[self.rows.shape_of(chunk)];
            (*len, removed) = (*len - 1, removed + 1);
            if self.rows.len_of(chunk) == CHUNK - 1 {
                open.insert(chunk);
            } else if self.rows.len_of(chunk) == 0 && open.len() > 1 {
                open.remove(&chunk);
                self.rows.remove_chunk(chunk);
            }
        }
        removed
    }

    /// Hides a row from searches.
    pub fn detach(&mut self, row: RowId) {
        if self.rows.owner(row).is_some() {
            let (chunk, rows) = (row.chunk(), &mut self.rows);
            let lookups = &mut self.shapes[rows.shape_of(chunk)].lookups[..rows.lookups_of(chunk)];
            lookups.iter_mut().for_each(|lookup| lookup.unlink(rows, row));
            rows.disown(row);
        }
    }

    /// The rows in one chunk that are about a table. `None` past the last chunk.
    pub fn readers_in(&self, chunk: usize) -> Option<Found> {
        (chunk < self.rows.chunks()).then(|| {
            let is_of_table = |_: &RowId| self.shapes[self.rows.shape_of(chunk)].table != CALLS;
            let rows = self.rows.owned_in(chunk).into_iter().filter(is_of_table);
            rows.filter_map(|row| Some((row, self.owner(row)?))).collect()
        })
    }

    pub fn owner(&self, row: RowId) -> Option<Owner> {
        self.rows.owner(row)
    }

    /// Adds the patterns of one entry to `patterns`.
    pub fn read(&self, first: RowId, patterns: &mut Patterns) {
        for row in std::iter::successors(Some(first), |&row| self.rows.sibling(row)) {
            let Shape { table, columns, .. } = &self.shapes[self.rows.shape_of(row.chunk())];
            let terms = columns.iter().zip(self.rows.values(row));
            Pattern::push_to(
                patterns,
                *table,
                terms.map(|(&column, value)| Term { column, value }),
            );
        }
    }

    /// Finds some of the rows that `write` reaches, and returns whether that was all. If not, they
    /// have to be removed for the next search to find others.
    #[inline]
    pub fn search(&mut self, write: &Pattern, found: &mut Found) -> bool {
        let Self { rows, shapes, by_table, any_table } = self;
        let mut search = |number: usize| {
            let shape = &mut shapes[number];
            shape.len == 0
                || !write.touches(shape.table)
                || shape.search(number, rows, write, found)
        };
        match write.table {
            ANY_TABLE => by_table.values().flatten().copied().all(search),
            table => {
                by_table.get(&table).into_iter().flatten().chain(&*any_table).all(|&it| search(it))
            }
        }
    }
}

impl Shape {
    #[inline]
    fn search(
        &mut self,
        number: usize,
        rows: &mut Rows,
        write: &Pattern,
        found: &mut Found,
    ) -> bool {
        let (mask, values) = write.overlap(&self.columns);
        let position = self.lookups.iter().position(|it| it.mask == mask).unwrap_or_else(|| {
            self.lookups.push(Lookup::new(self.lookups.len(), mask));
            self.unlinked_from = Some(0);
            self.lookups.len() - 1
        });
        if self.unlinked_from.is_some() && !self.link_some(number, rows) {
            return false;
        }
        for row in self.lookups[position].find(rows, &values) {
            if found.len() == FOUND_PER_SEARCH {
                return false;
            }
            found.extend(rows.owner(row).map(|owner| (row, owner)));
        }
        true
    }

    /// Adds more of the rows to the new lookups, and returns whether that was all.
    #[cold]
    fn link_some(&mut self, number: usize, rows: &mut Rows) -> bool {
        for _ in 0..CHUNKS_PER_SEARCH {
            let next = self.unlinked_from.and_then(|from| rows.next_chunk_of(number, from));
            self.unlinked_from = next.map(|chunk| chunk + 1);
            let Some(chunk) = next else { return true };
            let new = rows.lookups_of(chunk)..self.lookups.len();
            rows.widen(chunk, new.end);
            for row in rows.owned_in(chunk) {
                self.lookups[new.clone()].iter_mut().for_each(|lookup| lookup.link(rows, row));
            }
        }
        false
    }
}
