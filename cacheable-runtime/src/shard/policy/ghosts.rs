//! A lossy memory of keys that left lately. A forgotten or mistaken key costs at worst a miss.
//!
//! Ghosts age with main's hand, not with time or misses. One that is older than most of a lap is
//! reused no sooner than the entries it would displace, and no longer counts.

/// One lap of main's hand, in the fixed-point unit of [`Ghosts::hand`].
const LAP: u64 = 1 << 32;
const TICKS_PER_LAP: u64 = 32;
/// Well under a lap, so that the keys of a loop cannot drive the hand faster than the loop runs.
const LIFE_IN_TICKS: u8 = 20;

/// Whether a returning key goes straight to main, or has yet to earn it.
#[derive(Clone, Copy, Default)]
pub(super) enum History {
    #[default]
    Untried,
    Proven,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
struct Ghost {
    /// 0 in a free slot.
    fingerprint: u16,
    /// Wraps, which now and then gives a very old ghost a second life.
    tick: u8,
    history: History,
}

pub(super) struct Ghosts {
    buckets: Box<[[Ghost; 2]]>,
    sized_for: u64,
    /// How far main's hand has travelled.
    hand: u64,
    rng: fastrand::Rng,
}

impl Ghosts {
    pub fn new() -> Self {
        Self { buckets: Box::default(), sized_for: 0, hand: 0, rng: fastrand::Rng::with_seed(0) }
    }

    #[inline]
    pub fn is_allocated(&self) -> bool {
        !self.buckets.is_empty()
    }

    pub fn is_oversized_for(&self, values: u32) -> bool {
        self.sized_for > 4 * u64::from(values) + 4096
    }

    /// Starts afresh, and says so, if a full cache now holds a very different number of values.
    #[inline]
    pub fn resize_for(&mut self, values: u32) -> bool {
        let values = u64::from(values);
        // Among a handful of weighed values, the count swings too much to follow.
        let fits = values <= self.sized_for + self.sized_for / 4 && values + 8 > self.sized_for / 4;
        if !fits {
            // 1.75 ghosts, or seven bytes, for each value.
            let len = (values - values / 8) as usize;
            self.buckets = vec![Default::default(); len].into();
            self.sized_for = values;
        }
        !fits
    }

    /// Records steps of the hand over a main queue of `main_len` entries.
    #[inline]
    pub fn age(&mut self, steps: usize, main_len: u32) {
        self.hand = self.hand.wrapping_add(steps as u64 * LAP / u64::from(main_len));
    }

    #[inline]
    pub fn add(&mut self, hash: u32, history: History) {
        let tick = self.tick();
        let Some(bucket) = self.buckets.get_mut(slot(hash, self.buckets.len())) else {
            return;
        };
        // Were the oldest to go, three keys of a loop could erase each other for ever.
        let (first, second) = (bucket[0].fingerprint != 0, bucket[1].fingerprint != 0);
        let position = first & (!second | self.rng.bool());
        bucket[usize::from(position)] = Ghost { fingerprint: fingerprint(hash), tick, history };
    }

    /// Removes the key's ghost, and returns its history unless it is too old.
    #[inline(always)]
    pub fn take(&mut self, hash: u32) -> Option<History> {
        let bucket = self.buckets.get_mut(slot(hash, self.buckets.len()))?;
        let is_match = |ghost: &&mut Ghost| ghost.fingerprint == fingerprint(hash);
        let ghost = std::mem::take(bucket.iter_mut().find(is_match)?);
        match self.tick().wrapping_sub(ghost.tick) {
            // Reused far sooner than main demands, so a newly hot key need not wait for idle ones.
            0 => Some(History::Proven),
            1..LIFE_IN_TICKS => Some(ghost.history),
            _ => None,
        }
    }

    #[inline]
    fn tick(&self) -> u8 {
        (self.hand / (LAP / TICKS_PER_LAP)) as u8
    }
}

/// The high bits of a hash, scaled to a table of any length.
#[inline]
pub(super) fn slot(hash: u32, len: usize) -> usize {
    ((u64::from(hash) * len as u64) >> 32) as usize
}

/// The low bits of a hash, never 0.
#[inline]
pub(super) fn fingerprint(hash: u32) -> u16 {
    (hash as u16).max(1)
}
