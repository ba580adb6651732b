//! Recent writes, to ask which of them reach a read.
//!
//! Adding one only appends it. The reads of each shape, which is a table and a set of columns, have a
//! summary of their own that catches up when it is asked. A write that no longer fits counts as one
//! to its whole table or method, so forgetting it costs loads and never a wrong answer.

use std::collections::{HashMap, VecDeque};
use std::iter::once;

use foldhash::quality::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::pattern::{ANY_TABLE, CALLS, Digests, Mask, Pattern, TableId, hash_of, masked};

/// What is kept of a write. The default stands for none.
pub(crate) trait Stamp: Copy + Default {
    /// One that stands for both.
    fn join(self, other: Self) -> Self;
}

/// A write's number.
impl Stamp for u64 {
    fn join(self, other: Self) -> Self {
        self.max(other)
    }
}

pub(crate) struct Journal<S> {
    capacity: usize,
    writes: VecDeque<(Pattern, S)>,
    /// The number of the first of the `writes`.
    first: u64,
    /// By `Pattern::group`.
    forgotten: HashMap<Pattern, S, RandomState>,
    /// Those of calls together, and those of rows.
    all_forgotten: [S; 2],
    summaries: HashTable<Summary<S>>,
    hasher: RandomState,
}

struct Summary<S> {
    table: TableId,
    columns: Digests,
    /// The number of the first write that it lacks.
    next: u64,
    /// The sets of this shape's columns that writes have named.
    masks: SmallVec<[Mask; 4]>,
    /// By the hash of such a set and its values.
    stamps: HashMap<u64, S, foldhash::fast::RandomState>,
}

impl<S: Stamp> Journal<S> {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            writes: VecDeque::new(),
            first: 0,
            forgotten: HashMap::default(),
            all_forgotten: Default::default(),
            summaries: HashTable::new(),
            hasher: RandomState::default(),
        }
    }

    #[inline]
    pub fn push(&mut self, write: Pattern, stamp: S) {
        if self.writes.len() == self.capacity {
            self.forget_oldest();
        }
        self.writes.push_back((write, stamp));
    }

    /// Notes a write to all of a pattern's table or method, which takes no room.
    pub fn push_group(&mut self, write: &Pattern, stamp: S) {
        let joined = self.forgotten.entry(write.group()).or_default();
        *joined = joined.join(stamp);
        let all = &mut self.all_forgotten[usize::from(write.is_of_rows())];
        *all = all.join(stamp);
    }

    fn forget_oldest(&mut self) {
        if let Some((write, stamp)) = self.writes.pop_front() {
            self.first += 1;
            self.push_group(&write, stamp);
        }
    }

    /// Forgets the oldest writes for as long as they are of no more use, and gives their memory back.
    pub fn trim(&mut self, is_old: impl Fn(S) -> bool) {
        while self.writes.front().is_some_and(|(_, stamp)| is_old(*stamp)) {
            self.forget_oldest();
        }
        if self.writes.len() < self.writes.capacity() / 4 {
            self.writes.shrink_to(2 * self.writes.len());
        }
        self.summaries.retain(|summary| summary.next > self.first);
    }

    /// What a summary has taken in stays as it was.
    pub fn newest_first(&mut self) -> impl Iterator<Item = &mut S> {
        self.writes.iter_mut().rev().map(|(_, stamp)| stamp)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Pattern, S)> {
        let forgotten = self.forgotten.iter().map(|(group, &stamp)| (group.clone(), stamp));
        forgotten.chain(self.writes.iter().cloned())
    }

    /// All the writes that reach `read`, joined.
    pub fn reaching(&mut self, read: &Pattern) -> S {
        self.reaching_by(read, |_| true)
    }

    /// Those of them that `counts` picks by which of the read's columns they name.
    #[inline(always)]
    pub fn reaching_by(&mut self, read: &Pattern, counts: impl Fn(Mask) -> bool) -> S {
        let forgotten = match self.forgotten.is_empty() || !counts(0) {
            true => S::default(),
            false => self.forgotten_reaching(read),
        };
        if self.writes.is_empty() {
            return forgotten;
        }
        let hasher = &self.hasher;
        let is_it = |it: &Summary<S>| {
            it.table == read.table && read.columns().eq(it.columns.iter().copied())
        };
        let rehash =
            |it: &Summary<S>| hash_of(hasher, once(it.table).chain(it.columns.iter().copied()));
        let summary = self.summaries.entry(
            hash_of(hasher, once(read.table).chain(read.columns())),
            is_it,
            rehash,
        );
        let summary = summary.or_insert_with(|| Summary::of(read)).into_mut();
        if summary.stamps.len() > 2 * self.writes.len() {
            *summary = Summary::of(read);
        }
        let new = self.writes.range(summary.next.saturating_sub(self.first) as usize..);
        for (write, stamp) in new.filter(|(write, _)| write.touches(read.table)) {
            let (mask, values) = write.overlap(&summary.columns);
            summary.add(mask, hash_of(hasher, once(mask).chain(values)), *stamp);
        }
        summary.next = self.first + self.writes.len() as u64;
        let stamp_for = |&mask| {
            summary.stamps.get(&hash_of(hasher, once(mask).chain(masked(read.values(), mask))))
        };
        let masks = summary.masks.iter().filter(|&&mask| counts(mask));
        masks.filter_map(stamp_for).fold(forgotten, |all, &stamp| all.join(stamp))
    }

    fn forgotten_reaching(&self, read: &Pattern) -> S {
        let of = |group: &_| self.forgotten.get(group).copied().unwrap_or_default();
        let widest = Pattern::of(if read.is_of_rows() { ANY_TABLE } else { CALLS });
        match read.group() {
            group if group == widest => self.all_forgotten[usize::from(read.is_of_rows())],
            group => of(&group).join(of(&widest)),
        }
    }
}

impl<S: Stamp> Summary<S> {
    fn of(read: &Pattern) -> Self {
        let (table, columns) = (read.table, read.columns().collect());
        Self { table, columns, next: 0, masks: SmallVec::new(), stamps: HashMap::default() }
    }

    fn add(&mut self, mask: Mask, hash: u64, stamp: S) {
        if !self.masks.contains(&mask) {
            self.masks.push(mask);
        }
        let joined = self.stamps.entry(hash).or_default();
        *joined = joined.join(stamp);
    }
}
