//! The same read-through repository, built on each library.

pub mod fleet;
pub mod fronts;
pub mod nodes;
mod ours;
mod peers;
pub mod shields;
pub mod tables;

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hint::black_box;
use std::time::Duration;

pub use ours::Ours;
use tables::{Owned, Table};

use crate::harness::Runner;
use crate::report::{Figures, Who};

pub const TTL: Duration = Duration::from_secs(300);

/// The loops are provided methods, so that each is compiled for its library with no `dyn` inside.
pub trait Repo<T: Table>: Sync {
    fn get(&self, key: &T::Key) -> Option<T::Row>;
    fn invalidate(&self, key: &T::Key);
    fn clear(&self);

    /// Finishes any work that the library has put off.
    fn settle(&self) {}

    fn read(&self, keys: &[Owned<T>]) {
        for key in keys {
            black_box(&self.get(key.borrow()));
        }
    }

    /// Reads the rows with these numbers.
    fn read_range(&self, numbers: std::ops::Range<u64>) {
        for number in numbers {
            black_box(&self.get(T::key(number).borrow()));
        }
    }

    /// What a batch returns, made by a loop of lookups.
    fn get_many(&self, keys: &[Owned<T>]) -> HashMap<Owned<T>, T::Row> {
        let mut rows = HashMap::with_capacity(keys.len());
        rows.extend(keys.iter().filter_map(|key| Some((key.clone(), self.get(key.borrow())?))));
        rows
    }

    /// Reads nine keys in ten, and invalidates the tenth.
    fn read_and_invalidate(&self, keys: &[Owned<T>]) {
        for ten in keys.chunks(10) {
            let (reads, writes) = ten.split_at(ten.len().min(9));
            self.read(reads);
            writes.iter().for_each(|key| self.invalidate(key.borrow()));
        }
    }
}

/// One way to set up one library.
pub struct SetUp<T> {
    pub who: Who,
    /// Whether it evicts. One that does not may enter only where nothing needs evicting.
    pub is_bounded: bool,
    pub build: fn(capacity: u64) -> Box<dyn Repo<T>>,
}

pub fn set_ups<T: Table>() -> impl Iterator<Item = SetUp<T>> {
    let ours = SetUp { who: Who::Ours, is_bounded: true, build: |n| Box::new(Ours::new(n)) };
    [ours].into_iter().chain(peers::set_ups())
}

pub fn bounded_set_ups<T: Table>() -> impl Iterator<Item = SetUp<T>> {
    set_ups().filter(|set_up| set_up.is_bounded)
}

/// The repositories that meet in one row of the table.
pub struct Field<T>(pub Vec<(Who, Box<dyn Repo<T>>)>);

impl<T: Table> Field<T> {
    /// Each has this capacity, and has been asked once for each of the first `rows` rows.
    pub fn new(set_ups: impl Iterator<Item = SetUp<T>>, capacity: u64, rows: u64) -> Self {
        let enter = |set_up: SetUp<T>| {
            let repo = (set_up.build)(capacity);
            repo.read_range(0..rows);
            repo.settle();
            (set_up.who, repo)
        };
        Self(set_ups.map(enter).collect())
    }

    /// Every set-up, holding the first `rows` rows. The spare room is for unevenly filled shards.
    pub fn holding(rows: u64) -> Self {
        Self::new(set_ups(), 2 * rows, rows)
    }

    pub fn figures(&self, measure: impl Fn(&dyn Repo<T>) -> f64) -> Figures {
        self.0.iter().map(|(who, repo)| (*who, measure(&**repo))).collect()
    }

    pub fn runners<'a, K: Sync>(
        &'a self,
        serve: impl Fn(&dyn Repo<T>, &[K]) + Copy + Sync + 'a,
    ) -> Vec<Runner<'a, K>> {
        let repos = self.0.iter();
        repos.map(|(who, repo)| Runner::chunks(*who, move |keys| serve(&**repo, keys))).collect()
    }
}
