//! The time of a call that loads its row, stores it and evicts another.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::hits::ROWS;
use crate::harness::race;
use crate::report::{Row, Target, Unit};
use crate::repos::tables::{ById, Table};
use crate::repos::{Field, bounded_set_ups};
use crate::settings::Settings;

pub fn evicting(settings: &Settings) -> Vec<Row> {
    vec![
        at_capacity::<ById>(settings, "Miss, store and evict, 1 thread", ROWS, 1, 1.0),
        at_capacity::<ById>(settings, "Miss, store and evict, 2 threads", ROWS, 2, 1.0),
    ]
}

pub fn at_capacity<T: Table>(
    settings: &Settings,
    work: &str,
    capacity: u64,
    threads: usize,
    ratio: f64,
) -> Row {
    let field = Field::<T>::new(bounded_set_ups(), capacity, 2 * capacity);
    misses(settings, work, &field, threads, ratio)
}

/// Times requests for keys that nobody has asked for before. The field must be full.
pub fn misses<T: Table>(
    settings: &Settings,
    work: &str,
    field: &Field<T>,
    threads: usize,
    ratio: f64,
) -> Row {
    let next_key = AtomicU64::new(1 << 40);
    let runners = field.runners(|repo, calls: &[()]| {
        let first = next_key.fetch_add(calls.len() as u64, Relaxed);
        repo.read_range(first..first + calls.len() as u64);
    });
    let figures = race(settings, threads, &[(); 1_024], &runners);
    Row::new(work, Unit::Nanos, figures, Target::Ahead(ratio))
}
