//! Reads while something else invalidates.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::hits::ROWS;
use crate::harness::{on_threads, quantile, race, time, with_commas};
use crate::report::{Row, Target, Unit};
use crate::repos::tables::{ById, Table};
use crate::repos::{Field, Repo, bounded_set_ups};
use crate::settings::Settings;

pub fn nine_reads_to_one(settings: &Settings) -> Vec<Row> {
    let field = Field::<ById>::holding(ROWS);
    let runners = field.runners(|repo, ids| repo.read_and_invalidate(ids));
    let figures = race(settings, 2, &ById::requests(ROWS), &runners);
    let work = "90% reads, 10% invalidations, 2 threads";
    vec![Row::new(work, Unit::Nanos, figures, Target::Ahead(1.5))]
}

pub fn clear_under_readers(settings: &Settings) -> Vec<Row> {
    let rows = settings.pick(1_000_000, 100_000);
    let median_stall = |repo: &dyn Repo<ById>| {
        let refill_and_clear = |_| {
            repo.read_range(0..rows);
            repo.settle();
            slowest_read_during_clear(repo)
        };
        quantile(&mut [(); 3].map(refill_and_clear), 0.5)
    };
    let figures = bounded_set_ups().map(|it| (it.who, median_stall(&*(it.build)(2 * rows))));
    let work = format!("Slowest read while {} entries are cleared", with_commas(rows));
    vec![Row::new(work, Unit::Nanos, figures.collect(), Target::Reach(1e6))]
}

/// The reader goes on for a while after the clear, to meet any work that was put off.
fn slowest_read_during_clear(repo: &dyn Repo<ById>) -> f64 {
    const MARGIN: Duration = Duration::from_millis(20);
    let is_over = AtomicBool::new(false);
    let slowest = on_threads(2, |thread| {
        if thread == 0 {
            thread::sleep(MARGIN);
            repo.clear();
            thread::sleep(MARGIN);
            is_over.store(true, Relaxed);
            return 0.0;
        }
        let ids = (0..1_000).cycle().take_while(|_| !is_over.load(Relaxed));
        ids.map(|id| time(|| repo.read(&[id]))).reduce(f64::max).unwrap_or(f64::INFINITY)
    });
    slowest[1]
}
