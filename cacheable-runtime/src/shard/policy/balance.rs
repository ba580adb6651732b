//! Divides the capacity between probation and main.
//!
//! Each queue remembers its last few victims, both the same number. A miss on one of them would
//! have been a hit had that queue been a little larger, so it moves the boundary in that queue's
//! favour. The boundary settles where extra room is worth the same to both.

use super::ghosts::{fingerprint, slot};

/// A queue remembers one victim for this many values in the cache.
const VALUES_PER_VICTIM: u32 = 8;
/// A near miss moves the boundary by this many times the entry's weight.
const STEP: u64 = 3;
/// Probation is halved when the fraction of its entries that get used is this many times smaller
/// than its fraction of the capacity.
const WASTE_FACTOR: f64 = 8.0;

/// Fingerprints of a queue's latest victims, each kept until another lands in its slot.
#[derive(Default)]
struct Victims(Box<[u16]>);

impl Victims {
    #[inline]
    fn add(&mut self, hash: u32) {
        if let Some(victim) = self.0.get_mut(slot(hash, self.0.len())) {
            *victim = fingerprint(hash);
        }
    }

    #[inline]
    fn find(&mut self, hash: u32) -> Option<&mut u16> {
        let victim = self.0.get_mut(slot(hash, self.0.len()))?;
        (*victim == fingerprint(hash)).then_some(victim)
    }
}

#[derive(Default)]
pub(super) struct Balance {
    capacity: u64,
    probation_share: u64,
    probation_victims: Victims,
    main_victims: Victims,
    /// Probation is reviewed after as many trials as the cache holds values.
    trials_per_review: u32,
    trials: u32,
    trials_passed: u32,
}

impl Balance {
    pub fn new(capacity: u64) -> Self {
        let mut balance = Self { capacity, ..Self::default() };
        balance.set_probation_share(0);
        balance
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    #[inline]
    pub fn probation_share(&self) -> u64 {
        self.probation_share
    }

    #[inline]
    pub fn main_share(&self) -> u64 {
        self.capacity.saturating_sub(self.probation_share)
    }

    #[cold]
    pub fn resize_for(&mut self, values: u32) {
        let len = values.div_ceil(VALUES_PER_VICTIM) as usize;
        self.probation_victims = Victims(vec![0; len].into());
        self.main_victims = Victims(vec![0; len].into());
        self.trials_per_review = values;
    }

    #[inline]
    pub fn evicted_from_probation(&mut self, hash: u32) {
        self.probation_victims.add(hash);
    }

    #[inline]
    pub fn evicted_from_main(&mut self, hash: u32) {
        self.main_victims.add(hash);
    }

    #[inline(always)]
    pub fn missed(&mut self, hash: u32, weight: u32) {
        let step = STEP * u64::from(weight);
        if let Some(victim) = self.probation_victims.find(hash) {
            *victim = 0;
            self.set_probation_share(self.probation_share.saturating_add(step));
        }
        // This victim stays on record: a larger main would have saved its later misses too.
        if self.main_victims.find(hash).is_some() {
            self.set_probation_share(self.probation_share.saturating_sub(step));
        }
    }

    /// Counts an entry that leaves probation. In a loop slightly larger than the cache, every miss
    /// is a near miss however much probation grows; only the lack of hits there gives it away.
    #[inline]
    pub fn trial_ended(&mut self, used: bool) {
        self.trials += 1;
        self.trials_passed += u32::from(used);
        if self.trials >= self.trials_per_review {
            let passed = f64::from(self.trials_passed) / f64::from(self.trials);
            if passed * WASTE_FACTOR < self.probation_share as f64 / self.capacity as f64 {
                self.set_probation_share(self.probation_share / 2);
            }
            (self.trials, self.trials_passed) = (0, 0);
        }
    }

    /// Neither queue may vanish, or it could never show that it deserves more.
    fn set_probation_share(&mut self, share: u64) {
        let least = self.capacity / 200;
        let most = self.capacity - self.capacity.div_ceil(100);
        self.probation_share = share.min(most).max(least).max(1);
    }
}
