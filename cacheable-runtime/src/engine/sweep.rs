//! Frees what has expired in any method of a `Cache`, in the course of misses and writes.
//!
//! A round visits every shard of every method. Each call that finds one due does a small part of
//! it, so there is no thread, and no caller is held up for long.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::AnyMethod;
use crate::time::{Nanos, SECOND};

const BETWEEN_ROUNDS: Nanos = SECOND;
/// How many shards with little to free one call visits.
const SHARDS_PER_TURN: usize = 16;

#[derive(Default)]
pub(crate) struct Sweeper {
    next_round: AtomicU64,
    round: Mutex<Round>,
}

#[derive(Default)]
struct Round {
    methods: Vec<Weak<dyn AnyMethod>>,
    method: usize,
    shard: usize,
}

impl Sweeper {
    pub fn add(&self, method: Weak<dyn AnyMethod>, now: Nanos) {
        self.round.lock().methods.push(method);
        let _ = self.next_round.compare_exchange(0, now + BETWEEN_ROUNDS, Relaxed, Relaxed);
    }

    /// In the order of their first use.
    pub fn methods(&self) -> Vec<Arc<dyn AnyMethod>> {
        self.round.lock().methods.iter().filter_map(Weak::upgrade).collect()
    }

    /// Runs users' `Drop`, so no lock may be held.
    #[inline]
    pub fn help(&self, now: Nanos) {
        if now >= self.next_round.load(Relaxed) {
            self.take_turn(now);
        }
    }

    #[cold]
    fn take_turn(&self, now: Nanos) {
        for _ in 0..SHARDS_PER_TURN {
            let Some(mut round) = self.round.try_lock() else { return };
            let place = (round.method, round.shard);
            let Some(method) = round.methods.get(place.0).and_then(Weak::upgrade) else {
                (round.method, round.shard) = (0, 0);
                return self.next_round.store(now + BETWEEN_ROUNDS, Relaxed);
            };
            (round.method, round.shard) = match place.1 + 1 {
                shard if shard < method.shards() => (place.0, shard),
                _ => (place.0 + 1, 0),
            };
            drop(round);
            // Another method's `Drop` is not this caller's to answer for. The panic hook reports it.
            if catch_unwind(AssertUnwindSafe(|| method.sweep(place.1, now))).unwrap_or(false) {
                let mut round = self.round.lock();
                (round.method, round.shard) = place;
                return;
            }
        }
    }
}
