//! What all the cases share: key streams, timing and summaries.

mod child;
pub mod keys;
pub mod origin;
#[path = "../../../tests/support/postgres_server.rs"]
pub mod postgres_server;
mod race;
#[path = "../../../tests/support/redis_server.rs"]
pub mod redis_server;
pub mod slow_link;

use std::ops::Range;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

pub use child::Child;
pub use race::{Runner, race};

pub fn nanos(duration: Duration) -> f64 {
    duration.as_nanos() as f64
}

/// How long `work` took, in nanoseconds.
pub fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    nanos(start.elapsed())
}

/// The nanoseconds from the earliest start to the latest end.
pub fn overall(spans: impl IntoIterator<Item = Range<Instant>>) -> f64 {
    let whole = spans.into_iter().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    whole.map_or(0.0, |whole| nanos(whole.end - whole.start))
}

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

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Runtime::new().expect("a runtime")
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
