//! Keys that must not be stored for now, because a write to them is under way or in doubt.
//!
//! Keys go by their hash here. Holding one too many costs a load, never a wrong answer.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use crate::time::{NEVER, Nanos, SECOND};

/// With more keys of one shard than this in doubt, all are.
const MAX_IN_DOUBT: usize = 65_536;

#[derive(Default)]
#[repr(C)]
pub(crate) struct Holds {
    /// From this time on nothing is held, which is all that most misses have to read.
    until: Nanos,
    /// How many of the steps under way have each target, where `None` is every key.
    steps: HashMap<Option<u64>, u32, RandomState>,
    in_doubt: HashMap<u64, Nanos, RandomState>,
    any_in_doubt_until: Nanos,
    all_in_doubt_until: Nanos,
    next_tidy: Nanos,
}

impl Holds {
    #[inline(always)]
    pub fn cover(&self, hash: u64, now: Nanos) -> bool {
        now < self.until && self.hold(hash, now)
    }

    #[cold]
    fn hold(&self, hash: u64, now: Nanos) -> bool {
        now < self.all_in_doubt_until
            || self.is_in_step(hash)
            || self.in_doubt.get(&hash).is_some_and(|&until| now < until)
    }

    #[inline]
    pub fn is_in_step(&self, hash: u64) -> bool {
        self.steps.contains_key(&None) || self.steps.contains_key(&Some(hash))
    }

    pub fn begin_step(&mut self, target: Option<u64>) {
        *self.steps.entry(target).or_default() += 1;
        self.until = NEVER;
    }

    pub fn end_step(&mut self, target: Option<u64>) {
        match self.steps.get_mut(&target) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.steps.remove(&target)),
        }
        if self.steps.is_empty() {
            self.steps.shrink_to(16);
            self.until = self.any_in_doubt_until;
        }
    }

    /// Holds one key, or with `None` all, until the write can no longer commit.
    pub fn doubt(&mut self, target: Option<u64>, until: Nanos, now: Nanos) {
        if now >= self.next_tidy {
            self.next_tidy = now + SECOND;
            self.in_doubt.retain(|_, until| now < *until);
        }
        let hold = match target.filter(|_| self.in_doubt.len() < MAX_IN_DOUBT) {
            Some(hash) => self.in_doubt.entry(hash).or_default(),
            None => &mut self.all_in_doubt_until,
        };
        for hold in [hold, &mut self.any_in_doubt_until, &mut self.until] {
            *hold = until.max(*hold);
        }
    }

    pub fn keys_in_doubt(&self, now: Nanos) -> impl Iterator<Item = u64> {
        self.in_doubt.iter().filter(move |(_, until)| now < **until).map(|(hash, _)| *hash)
    }
}
