//! What all the cases share: key streams, timing and summaries.

pub mod keys;
mod race;

use std::sync::Barrier;
use std::thread;

pub use race::{Runner, race};

/// The value that this share of the samples does not exceed.
pub fn quantile(samples: &mut [f64], share: f64) -> f64 {
    let rank = (samples.len() as f64 * share).ceil() as usize;
    *samples.select_nth_unstable_by(rank.max(1) - 1, f64::total_cmp).1
}

/// Runs `work` on this many threads, released together, and gives what each returned.
pub fn on_threads<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(threads);
    let (start, work) = (&start, &work);
    thread::scope(|scope| {
        let spawn = |number| {
            scope.spawn(move || {
                start.wait();
                work(number)
            })
        };
        let running: Vec<_> = (0..threads).map(spawn).collect();
        running.into_iter().map(|thread| thread.join().expect("a worker panicked")).collect()
    })
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Writes 1234567 as "1,234,567".
pub fn with_commas(number: u64) -> String {
    match number {
        0..1_000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1_000), number % 1_000),
    }
}

/// Writes "1 thread" or "10,000 keys".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", with_commas(number), if number == 1 { "" } else { "s" })
}
