//! Divides a method's bounds among its shards, so that together they never hold more, and can
//! use nearly all.
//!
//! Room is a currency. A shard takes what it needs from a common budget, and gives back what it
//! frees. Once the budget is empty, a shard evicts its own entries and so writes nothing shared.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::policy::Kind;

const MAX_SHARDS: u64 = 64;
/// With fewer entries than this, a shard's eviction policy has too little to choose from.
const ENTRIES_PER_SHARD: u64 = 1024;
/// Weights are usually bytes, and a shard should hold many values even if they are large.
const WEIGHT_PER_SHARD: u64 = 8 << 20;

/// About how many removals, from all shards together, share one heavy fence.
const REMOVALS_PER_FENCE: u64 = 512;

/// A key of up to this many bytes is free. A longer one counts against the bound.
const SHORT_KEY: u64 = 512;
/// Long keys may take this much memory however small the bound is.
const KEY_ALLOWANCE: u64 = 5 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub values: u64,
    pub nulls: u64,
    /// Whether `values` is a weight and not a number.
    pub is_weight: bool,
}

/// The room that a new entry needs, which its own shard cannot fairly make.
pub(crate) struct Shortfall {
    pub(super) kind: Kind,
    pub(super) weight: u64,
}

/// Room on its way from some shards to another. What does not arrive goes back to the budget.
pub(super) struct Room<'a> {
    pub budget: &'a Budget,
    pub kind: Kind,
    pub wanted: u64,
    pub found: u64,
}

impl Room<'_> {
    pub fn lacking(&self) -> u64 {
        self.wanted - self.found
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        self.budget.spare.fetch_add(self.found, Relaxed);
    }
}

pub(super) struct Capacity {
    budgets: [Budget; 2],
    pub shards: usize,
    pub removals_per_batch: usize,
    is_weight: bool,
}

#[repr(align(64))]
pub(super) struct Budget {
    spare: AtomicU64,
    pub total: u64,
    /// What each shard would hold if they all held the same.
    pub share: u64,
    /// A shard with less than this takes room from others rather than evict its own entries.
    pub floor: u64,
    /// How much room a shard may keep unused, for as long as the budget has plenty.
    max_slack: u64,
}

impl Capacity {
    pub fn new(Bounds { values, nulls, is_weight }: Bounds) -> Self {
        let per_shard = if is_weight { WEIGHT_PER_SHARD } else { ENTRIES_PER_SHARD };
        let shards = 1 << (values / per_shard).max(nulls >> 20).clamp(1, MAX_SHARDS).ilog2();
        let budgets = [values, nulls].map(|total| {
            let share = total / shards;
            let floor = if shards == 1 { 0 } else { share - share / 8 };
            Budget { spare: AtomicU64::new(total), total, share, floor, max_slack: share / 32 }
        });
        Self {
            budgets,
            shards: shards as usize,
            removals_per_batch: (REMOVALS_PER_FENCE / shards) as usize,
            is_weight,
        }
    }

    #[inline]
    pub fn budget(&self, kind: Kind) -> &Budget {
        &self.budgets[kind as usize]
    }

    pub fn room_for(&self, Shortfall { kind, weight }: Shortfall) -> Room<'_> {
        Room { budget: self.budget(kind), kind, wanted: weight, found: 0 }
    }

    /// What an entry counts for, or `None` if its value alone would not fit.
    #[inline]
    pub fn charge(&self, kind: Kind, weight: u64, key_bytes: u32) -> Option<u32> {
        let most = self.budget(kind).total.min(u32::MAX.into());
        let key = match u64::from(key_bytes).saturating_sub(SHORT_KEY) {
            0 => 0,
            bytes => {
                let bytes_per_unit =
                    if self.is_weight && kind == Kind::Value { 1 } else { SHORT_KEY };
                bytes / bytes_per_unit.max(KEY_ALLOWANCE / most.max(1))
            }
        };
        (weight <= most).then(|| (weight + key).min(most) as u32)
    }
}

impl Budget {
    /// Takes up to `wanted`.
    #[inline]
    pub fn take(&self, wanted: u64) -> u64 {
        let take = |spare: u64| (spare > 0).then(|| spare.saturating_sub(wanted));
        self.spare.fetch_update(Relaxed, Relaxed, take).map_or(0, |spare| spare.min(wanted))
    }

    /// Takes back a shard's unused room, unless that is little and nobody is about to need it.
    #[inline]
    pub fn collect(&self, slack: &mut u64) {
        if *slack > 0 && (*slack > self.max_slack || self.spare.load(Relaxed) < self.total / 4) {
            self.spare.fetch_add(std::mem::take(slack), Relaxed);
        }
    }
}
