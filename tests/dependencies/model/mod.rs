//! Random reads, writes, transactions and cancellations, with every answer compared with no cache.
//!
//! `COMPARISONS=10000000` in the environment makes a long run of it.

mod database;
mod repository;

use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;
use repository::Repository;

use crate::support::Task;

const TASKS: usize = 6;
const STEPS_PER_SEED: usize = 5_000;

/// Starts, polls and cancels calls in an order that the seed decides.
fn run(shared: &Repository, seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut tasks: Vec<Task<'_, ()>> = Vec::new();
    // Some seeds hardly write, so that entries live long enough to be built on.
    let writes_in = [3, 10, 40][random.usize(..3)];
    for _ in 0..STEPS_PER_SEED {
        tasks.retain(|task| !task.has_ended());
        let (node, some_task) =
            (shared.as_seen_by(&mut random), random.usize(..tasks.len().max(1)));
        match random.u32(..200) {
            0 => shared.clock.advance(Duration::from_millis(random.u64(..12_000))),
            1 if !tasks.is_empty() => drop(tasks.swap_remove(some_task)),
            ..80 if tasks.len() < TASKS => tasks.push(match random.u32(..writes_in) {
                0 => Task::new(node.write_something(random.fork())),
                _ => Task::new(node.read_and_compare(random.fork())),
            }),
            _ => _ = tasks.get_mut(some_task).map(Task::poll_if_woken),
        }
    }
}

fn compare(threads: u64) {
    let wanted = env::var("COMPARISONS").map_or(60_000, |count| count.parse().unwrap());
    let (mut compared, mut hits, mut seed) = (0, 0, 0);
    while compared < wanted {
        let shared = &Repository::new(seed);
        thread::scope(|scope| {
            (0..threads).for_each(|it| drop(scope.spawn(move || run(shared, seed + it))))
        });
        compared += shared.comparisons.count();
        hits +=
            shared.cache.stats().iter().map(|(_, stats)| stats.hits + stats.null_hits).sum::<u64>();
        seed += threads;
    }
    println!("{compared} comparisons, {hits} hits");
    assert!(hits > compared / 20, "only {hits} hits in {compared} comparisons");
}

#[test]
fn every_answer_is_one_that_no_cache_could_have_given() {
    compare(1);
}

#[test]
fn also_on_several_threads() {
    compare(3);
}
