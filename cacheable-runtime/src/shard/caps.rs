//! The caps that writes of a method's own keys put on the lives of their next entries: while the
//! write is under way, in doubt, or settling.
//!
//! Keys go by their hash here. One cap too many costs a load, never a wrong answer.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use foldhash::fast::RandomState;

use crate::dependency::{Doubt, Stamp, settling_cap};
use crate::time::{NEVER, Nanos, SECOND};

/// With more keys of one shard than this in doubt, all are.
const MAX_IN_DOUBT: usize = 65_536;
/// The same for keys that are settling: about as many as the shard holds entries, so that what it
/// then costs to reload them all is in proportion to the writes.
const MAX_SETTLING: RangeInclusive<u64> = 1_792..=14_336;

/// A key's hash, or `None` for every key.
type Target = Option<u64>;

#[repr(C)]
pub(crate) struct Caps {
    /// From this time on there is none, which is all that most misses have to read.
    until: Nanos,
    settle: Nanos,
    /// When each key will have settled.
    settling: HashMap<u64, Nanos, RandomState>,
    max_settling: usize,
    all_settled_at: Nanos,
    /// `until`, were it not for the steps.
    timed_until: Nanos,
    /// How many of the steps under way have each target.
    steps: HashMap<Target, u32, RandomState>,
    in_doubt: HashMap<u64, Nanos, RandomState>,
    all_in_doubt: Doubt,
    next_tidy: Nanos,
}

impl Caps {
    pub fn new(settle: Nanos, entries: u64) -> Self {
        Self {
            until: 0,
            settle,
            settling: HashMap::default(),
            max_settling: entries.clamp(*MAX_SETTLING.start(), *MAX_SETTLING.end()) as usize,
            all_settled_at: 0,
            timed_until: 0,
            steps: HashMap::default(),
            in_doubt: HashMap::default(),
            all_in_doubt: Doubt::default(),
            next_tidy: 0,
        }
    }

    /// For a load that starts `now`. Zero means that it is not to be stored.
    #[inline(always)]
    pub fn for_load(&self, hash: u64, now: Nanos) -> Nanos {
        if now < self.until { self.look_up(hash, now) } else { NEVER }
    }

    #[inline(never)]
    fn look_up(&self, hash: u64, now: Nanos) -> Nanos {
        let settled_at = self.settling.get(&hash).map_or(0, |&at| at).max(self.all_settled_at);
        settling_cap(settled_at, self.settle, now).min(self.for_given(hash, now))
    }

    /// For a value that was read at `read_at` and is given to the cache, which need not settle.
    #[inline]
    pub fn for_given(&self, hash: u64, read_at: Nanos) -> Nanos {
        let is_held =
            self.is_in_step(hash) || self.in_doubt.get(&hash).is_some_and(|&until| read_at < until);
        if is_held { 0 } else { self.all_in_doubt.cap(read_at) }
    }

    #[inline]
    pub fn is_in_step(&self, hash: u64) -> bool {
        !self.steps.is_empty()
            && (self.steps.contains_key(&None) || self.steps.contains_key(&Some(hash)))
    }

    pub fn begin_step(&mut self, target: Target) {
        *self.steps.entry(target).or_default() += 1;
        self.until = NEVER;
    }

    pub fn end_step(&mut self, target: Target) {
        match self.steps.get_mut(&target) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.steps.remove(&target)),
        }
        if self.steps.is_empty() {
            self.steps.shrink_to(16);
            self.until = self.timed_until;
        }
    }

    #[inline]
    pub fn settle(&mut self, target: Target, now: Nanos) {
        if self.settle == 0 {
            return;
        }
        let settled_at = now.saturating_add(self.settle);
        self.last_until(settled_at, now);
        match target {
            None => self.all_settled_at = settled_at,
            Some(hash) if self.settling.len() < self.max_settling => {
                _ = self.settling.insert(hash, settled_at)
            }
            Some(_) => {
                self.all_settled_at = settled_at;
                self.settling.clear();
            }
        }
    }

    pub fn doubt(&mut self, target: Target, lasts: Nanos, now: Nanos) {
        let doubt = Doubt::new(now, lasts, target.is_some());
        self.last_until(doubt.until, now);
        match target.filter(|_| self.in_doubt.len() < MAX_IN_DOUBT) {
            Some(hash) => {
                let until = self.in_doubt.entry(hash).or_default();
                *until = doubt.until.max(*until);
            }
            None => self.all_in_doubt = self.all_in_doubt.join(doubt),
        }
    }

    #[inline]
    fn last_until(&mut self, until: Nanos, now: Nanos) {
        (self.until, self.timed_until) = (self.until.max(until), self.timed_until.max(until));
        self.tidy(now);
    }

    /// Forgets the caps that have ended.
    #[inline]
    pub fn tidy(&mut self, now: Nanos) {
        if now >= self.next_tidy {
            self.next_tidy = now + SECOND;
            for keys in [&mut self.settling, &mut self.in_doubt] {
                keys.retain(|_, until| now < *until);
                keys.shrink_to(2 * keys.len());
            }
        }
    }

    /// The keys that are settling, and when each will have.
    pub fn settling(&self, now: Nanos) -> impl Iterator<Item = (u64, Nanos)> {
        self.settling.iter().map(|(&hash, &at)| (hash, at)).filter(move |&(_, at)| now < at)
    }

    pub fn keys_in_doubt(&self, now: Nanos) -> impl Iterator<Item = u64> {
        self.in_doubt.iter().filter(move |(_, until)| now < **until).map(|(hash, _)| *hash)
    }
}
