//! Finds a shape's rows by some of their columns. Rows that agree in those form a linked list.

use std::iter;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use super::rows::Side::{After, Before};
use super::rows::{RowId, Rows};
use crate::pattern::{Mask, hash_of, masked};

/// Growing one table of millions would hold up every miss.
const TABLES: usize = 64;

pub(super) struct Lookup {
    pub mask: Mask,
    /// Its position among the shape's lookups.
    number: usize,
    hasher: RandomState,
    /// The first row of each list.
    heads: Box<[HashTable<RowId>]>,
}

impl Lookup {
    pub fn new(number: usize, mask: Mask) -> Self {
        let heads = vec![HashTable::new(); if mask == 0 { 1 } else { TABLES }].into();
        Self { mask, number, hasher: RandomState::default(), heads }
    }

    /// A table goes by the lowest and the highest bits of a hash.
    #[inline]
    fn table_of(&self, hash: u64) -> usize {
        (hash >> 32) as usize & (self.heads.len() - 1)
    }

    #[inline]
    fn head(
        &self,
        rows: &Rows,
        hash: u64,
        values: impl Iterator<Item = u32> + Clone,
    ) -> Option<RowId> {
        let is_it = |&row: &RowId| masked(rows.values(row), self.mask).eq(values.clone());
        self.heads[self.table_of(hash)].find(hash, is_it).copied()
    }

    #[inline]
    pub fn find(&self, rows: &Rows, values: &[u32]) -> impl Iterator<Item = RowId> {
        let values = values.iter().copied();
        let head = self.head(rows, hash_of(&self.hasher, values.clone()), values);
        iter::successors(head, |&row| rows.neighbour(row, self.number, After))
    }

    pub fn link(&mut self, rows: &mut Rows, row: RowId) {
        let values = masked(rows.values(row), self.mask);
        let hash = hash_of(&self.hasher, values.clone());
        let head = self.head(rows, hash, values);
        let next = head.and_then(|head| rows.neighbour(head, self.number, After));
        self.join(rows, head, Some(row));
        self.join(rows, Some(row), next);
        if head.is_none() {
            let rehash = |&row: &RowId| hash_of(&self.hasher, masked(rows.values(row), self.mask));
            self.heads[self.table_of(hash)].insert_unique(hash, row, rehash);
        }
    }

    pub fn unlink(&mut self, rows: &mut Rows, row: RowId) {
        let [before, after] = [Before, After].map(|side| rows.neighbour(row, self.number, side));
        self.join(rows, before, after);
        if before.is_some() {
            return;
        }
        let rehash = |&row: &RowId| hash_of(&self.hasher, masked(rows.values(row), self.mask));
        let hash = rehash(&row);
        let heads = &mut self.heads[self.table_of(hash)];
        let mut head = heads.find_entry(hash, |&head| head == row).ok().expect("it heads its list");
        match after {
            Some(after) => *head.get_mut() = after,
            None => _ = head.remove(),
        }
        if heads.capacity() > 8 * heads.len() + 16 {
            heads.shrink_to(2 * heads.len(), rehash);
        }
    }

    #[inline]
    fn join(&self, rows: &mut Rows, before: Option<RowId>, after: Option<RowId>) {
        before.into_iter().for_each(|row| rows.set_neighbour(row, self.number, After, after));
        after.into_iter().for_each(|row| rows.set_neighbour(row, self.number, Before, before));
    }
}
