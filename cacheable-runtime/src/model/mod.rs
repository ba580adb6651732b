//! Model checks: small races through the attribute, each under thousands of `shuttle` schedules.
//!
//! The clock stands still, so `lock_timeout` rescues nobody and a lost wake-up is a deadlock.

mod batches;
mod dependencies;
mod flights;
mod limits;
mod writes;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Waker};

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::sync::atomic::AtomicU64;
use shuttle::{Config, FailurePersistence, Runner, thread};

use crate::{Cache, ManualClock};

const SEED: u64 = 0x5eed;
const SCHEDULES: usize = 500;

/// Runs `race` under uniformly random schedules, and under ones with a few well-placed switches.
fn check(race: impl Fn() + Copy + Send + Sync + 'static) {
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    config.failure_persistence = FailurePersistence::None;
    Runner::new(RandomScheduler::new_from_seed(SEED, SCHEDULES), config.clone()).run(race);
    Runner::new(PctScheduler::new_from_seed(SEED, 3, SCHEDULES), config).run(race);
}

fn cache() -> Cache {
    Cache::builder().clock(ManualClock::new()).build()
}

/// Runs each of `threads` on `shared`, and returns it when all have ended.
fn race<S: Send + Sync + 'static>(shared: S, threads: &[fn(&S)]) -> Arc<S> {
    let shared = Arc::new(shared);
    let spawn = |&run: &fn(&S)| {
        let shared = Arc::clone(&shared);
        thread::spawn(move || run(&shared))
    };
    let threads: Vec<_> = threads.iter().map(spawn).collect();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    shared
}

/// Runs a call until it has to wait, and drops it some time later.
fn cancel(call: impl Future) {
    let mut call = pin!(call);
    let _ = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    thread::yield_now();
}

/// A number whose every use is a point at which the model may switch threads.
#[derive(Default)]
struct Count(AtomicU64);

impl Count {
    fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    /// Returns the new count.
    fn up(&self) -> u64 {
        self.0.fetch_add(1, SeqCst) + 1
    }

    fn down(&self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
