//! Patterns: sets of rows, named by a table and the values of some of its columns.
//!
//! One rule says what a write invalidates: it reaches a read of the same table unless the two name
//! one column with different values. Cached calls are rows too, of the table [`CALLS`], so the same
//! rule covers nested calls, views and tenants.
//!
//! Names and values are kept as 32-bit digests, which are the same in every process. Two values
//! with one digest only make a write reach more.

mod call;
mod key_column;
mod loose;
mod scalar;
mod set;
mod table;

use std::hash::{BuildHasher, Hasher};

pub(crate) use call::Calls;
pub(crate) use key_column::KeyColumn;
#[cfg(feature = "redis")]
pub(crate) use key_column::program;
pub use loose::LooseHasher;
pub(crate) use loose::loose_hash;
pub(crate) use scalar::Scalar;
pub use scalar::tenant_digest;
pub(crate) use set::simplify;
use smallvec::SmallVec;
pub use table::{Column, ColumnType, Field, Fits, Rows, Table, name_of, table_of};

pub(crate) type TableId = u32;

/// Every table of the database, which is what an entry reads if it does not say.
pub(crate) const ANY_TABLE: TableId = 0;
pub(crate) const CALLS: TableId = 1;

/// A bit for each of a read's columns, in order.
pub(crate) type Mask = u32;
pub(crate) type Digests = SmallVec<[u32; 4]>;
/// Most calls and writes have one or two.
pub type Patterns = SmallVec<[Pattern; 2]>;

/// A column with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    pub(crate) column: u32,
    pub(crate) value: u32,
}

/// The rows of a table that have all of some values.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern {
    pub(crate) table: TableId,
    /// Sorted by column.
    terms: SmallVec<[Term; 4]>,
}

/// The derived one would copy term by term.
impl Clone for Pattern {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(self.table, &self.terms)
    }
}

impl Pattern {
    /// All of a table.
    #[inline]
    pub fn of(table: TableId) -> Self {
        Self { table, terms: SmallVec::new() }
    }

    /// The `terms` must be sorted by column.
    #[inline(always)]
    pub(crate) fn new(table: TableId, terms: &[Term]) -> Self {
        Self { table, terms: SmallVec::from_slice(terms) }
    }

    /// The same, built in its place at the end of a list.
    #[inline(always)]
    pub(crate) fn push_to(list: &mut Patterns, table: TableId, terms: impl Iterator<Item = Term>) {
        list.push(Self::of(table));
        let own = &mut list.last_mut().expect("it has just been pushed").terms;
        terms.for_each(|term| own.push(term));
    }

    #[inline(always)]
    pub(crate) fn copy_to(&self, list: &mut Patterns) {
        Self::push_to(list, self.table, self.terms.iter().copied());
    }

    /// Every row and every call.
    pub(crate) fn everything() -> [Self; 2] {
        [ANY_TABLE, CALLS].map(Self::of)
    }

    /// Names one more column. Leaving one unnamed is always safe, so any that cannot be named is.
    #[inline]
    #[must_use]
    pub fn with(mut self, term: Option<Term>) -> Self {
        if let Some(term) = term.filter(|_| self.terms.len() < Mask::BITS as usize)
            && let Err(place) = self.terms.binary_search_by_key(&term.column, |it| it.column)
        {
            self.terms.insert(place, term);
        }
        self
    }

    #[inline]
    pub(crate) fn columns(&self) -> impl Iterator<Item = u32> {
        self.terms.iter().map(|term| term.column)
    }

    #[inline]
    pub(crate) fn values(&self) -> impl Iterator<Item = u32> + Clone {
        self.terms.iter().map(|term| term.value)
    }

    #[inline]
    fn value_of(&self, column: u32) -> Option<u32> {
        self.terms.iter().find(|term| term.column == column).map(|term| term.value)
    }

    /// Whether this is about rows of the database, and not about calls.
    #[inline]
    pub(crate) fn is_of_rows(&self) -> bool {
        self.table != CALLS
    }

    /// All of its table, or all of its method's calls.
    #[inline]
    pub(crate) fn group(&self) -> Self {
        self.method().map_or_else(|| Self::of(self.table), |method| Calls { method }.all(None))
    }

    #[inline]
    pub(crate) fn touches(&self, table: TableId) -> bool {
        self.table == table
            || self.is_of_rows()
                && table != CALLS
                && (self.table == ANY_TABLE || table == ANY_TABLE)
    }

    pub(crate) fn reaches(&self, read: &Self) -> bool {
        let agrees = |term: &Term| self.value_of(term.column).is_none_or(|it| it == term.value);
        self.touches(read.table) && read.terms.iter().all(agrees)
    }

    /// Its columns for which `other` does not have the same value.
    pub(crate) fn differences(&self, other: &Self) -> Mask {
        let differs = |term: &Term| Mask::from(!other.terms.contains(term));
        self.terms.iter().rev().fold(0, |mask, term| mask << 1 | differs(term))
    }

    /// Which of a read's `columns` this write names, and its values for those. It reaches exactly
    /// the reads that have the same.
    #[inline]
    pub(crate) fn overlap(&self, columns: &[u32]) -> (Mask, Digests) {
        let (mut mask, mut values) = (0, Digests::new());
        for (position, &column) in columns.iter().enumerate() {
            if let Some(value) = self.value_of(column) {
                mask |= 1 << position;
                values.push(value);
            }
        }
        (mask, values)
    }
}

/// Those of a read's values that `mask` picks.
#[inline]
pub(crate) fn masked(
    values: impl Iterator<Item = u32> + Clone,
    mask: Mask,
) -> impl Iterator<Item = u32> + Clone {
    values.enumerate().filter(move |(position, _)| mask >> position & 1 == 1).map(|(_, it)| it)
}

/// A hash of digests, for a table in this process.
#[inline]
pub(crate) fn hash_of(hasher: &impl BuildHasher, digests: impl Iterator<Item = u32>) -> u64 {
    let mut hasher = hasher.build_hasher();
    digests.for_each(|digest| hasher.write_u32(digest));
    hasher.finish()
}

/// The FNV-1a hash of a table's or a column's name, whatever its case, quotes and schema.
pub(crate) const fn name_digest(name: &str) -> u32 {
    const START: u32 = 0x811c_9dc5;
    let (mut hash, mut bytes) = (START, name.as_bytes());
    while let [byte, rest @ ..] = bytes {
        hash = match byte {
            b'.' => START,
            b'"' | b'`' => hash,
            _ => (hash ^ byte.to_ascii_lowercase() as u32).wrapping_mul(0x0100_0193),
        };
        bytes = rest;
    }
    hash
}

pub(crate) const fn table_id(name: &str) -> TableId {
    match name_digest(name) {
        ANY_TABLE | CALLS => CALLS + 1,
        id => id,
    }
}
