//! Sets of numbers that are read without a lock, and may err only by holding too many.

#[cfg(feature = "redis")]
mod image;

use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fastbloom::AtomicBloomFilter;
use foldhash::fast::RandomState;
use roaring::RoaringTreemap;

#[cfg(feature = "redis")]
pub(super) use self::image::FilterImage;
use super::GuardError;

const MAX_BITS: f64 = 8.0 * (8_u64 << 30) as f64;

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Bloom { expected_keys: usize, false_positive_rate: f64 },
    Bitmap,
    Hashes,
}

pub(super) enum Filter {
    /// The scan and later writes both add to it.
    Bloom(Bloom),
    /// The scan's keys are frozen when it ends, so writes keep theirs apart.
    Listed { scanned: OnceLock<List>, written: Box<Written> },
}

impl Filter {
    /// An empty filter, and the list for its scan to fill if it needs one.
    pub fn new(shape: Shape) -> Result<(Self, Option<List>), GuardError> {
        let list = match shape {
            Shape::Bloom { expected_keys, false_positive_rate: rate } => {
                return match () {
                    () if expected_keys == 0 => Err(GuardError::NoKeysExpected),
                    () if !(rate > 0.0 && rate < 1.0) => Err(GuardError::BadRate(rate)),
                    () if Bloom::size(expected_keys, rate).0 > MAX_BITS => {
                        Err(GuardError::TooLarge)
                    }
                    () => Ok((Self::Bloom(Bloom::new(expected_keys, rate)), None)),
                };
            }
            Shape::Bitmap => List::Bitmap(RoaringTreemap::new()),
            Shape::Hashes => List::Hashes(HashSet::default()),
        };
        let filter = Self::Listed { scanned: OnceLock::new(), written: Box::default() };
        Ok((filter, Some(list)))
    }

    #[inline]
    pub fn contains(&self, number: u64) -> bool {
        match self {
            Self::Bloom(bloom) => bloom.bits.contains_hash(number),
            Self::Listed { scanned, written } => {
                scanned.get().is_some_and(|list| list.contains(number)) || written.contains(number)
            }
        }
    }

    pub fn admit(&self, number: u64) {
        match self {
            Self::Bloom(bloom) => bloom.insert(number),
            Self::Listed { .. } if self.contains(number) => {}
            Self::Listed { written, .. } => written.insert(number),
        }
    }

    pub fn freeze(&self, list: List) {
        if let Self::Listed { scanned, .. } = self {
            let _ = scanned.set(list);
        }
    }

    pub fn is_overfilled(&self) -> bool {
        match self {
            Self::Bloom(bloom) => bloom.len() > bloom.capacity,
            Self::Listed { written, .. } => {
                written.filters().any(|bloom| bloom.len() > bloom.capacity)
            }
        }
    }
}

pub(super) struct Bloom {
    bits: AtomicBloomFilter,
    /// The most that `distinct` comes to with the keys that the filter was made for.
    capacity: usize,
    /// The insertions that set a bit: the distinct keys, less those that were false positives.
    distinct: AtomicUsize,
}

impl Bloom {
    /// Uses fewer hashes than would take the least memory. For a tenth to a half more, most absent
    /// keys are ruled out by the first bit, and the processor can predict that.
    fn size(capacity: usize, false_positive_rate: f64) -> (f64, u32) {
        let least_memory = -false_positive_rate.log2();
        let hashes = (least_memory * 0.4).max(4.0).min(least_memory).round().max(1.0);
        let density = false_positive_rate.powf(1.0 / hashes);
        (capacity as f64 * hashes / -(-density).ln_1p(), hashes as u32)
    }

    fn new(capacity: usize, false_positive_rate: f64) -> Self {
        let (bits, hashes) = Self::size(capacity, false_positive_rate);
        let bits = AtomicBloomFilter::with_num_bits(bits.ceil() as usize).seed(&0).hashes(hashes);
        let capacity = match hashes {
            1 => capacity.min(Self::most_bits_set(capacity, bits.num_bits())),
            _ => capacity,
        };
        Self { bits, capacity, distinct: AtomicUsize::new(0) }
    }

    /// A filter with one hash may have fewer bits than keys. This is five standard deviations above
    /// how many its keys set, and short of all.
    fn most_bits_set(keys: usize, bits: usize) -> usize {
        let density = -(-(keys as f64) / bits as f64).exp_m1();
        let mean = bits as f64 * density;
        ((mean + 5.0 * (mean * (1.0 - density)).sqrt()).ceil() as usize).min(bits - 1)
    }

    fn len(&self) -> usize {
        self.distinct.load(Relaxed)
    }

    fn insert(&self, hash: u64) {
        if !self.bits.insert_hash(hash) {
            self.distinct.fetch_add(1, Relaxed);
        }
    }
}

pub(super) enum List {
    Bitmap(RoaringTreemap),
    Hashes(HashSet<u64, RandomState>),
}

impl List {
    pub fn insert(&mut self, number: u64) {
        match self {
            Self::Bitmap(bitmap) => bitmap.insert(number),
            Self::Hashes(hashes) => hashes.insert(number),
        };
    }

    #[inline]
    fn contains(&self, number: u64) -> bool {
        match self {
            Self::Bitmap(bitmap) => bitmap.contains(number),
            Self::Hashes(hashes) => hashes.contains(&number),
        }
    }
}

/// Keys written since a scan began, in Bloom filters that are each eight times the one before.
#[derive(Default)]
pub(super) struct Written([OnceLock<Bloom>; 5]);

impl Written {
    const FIRST_CAPACITY: usize = 4096;
    const FALSE_POSITIVE_RATE: f64 = 1e-7;

    /// A bitmap's numbers are not spread out as a Bloom filter needs. This is SplitMix64's
    /// finalizer, which is the same on every node.
    fn spread(number: u64) -> u64 {
        let number = (number ^ (number >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let number = (number ^ (number >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        number ^ (number >> 31)
    }

    fn filters(&self) -> impl Iterator<Item = &Bloom> {
        self.0.iter().map_while(OnceLock::get)
    }

    #[inline]
    fn contains(&self, number: u64) -> bool {
        self.filters().any(|bloom| bloom.bits.contains_hash(Self::spread(number)))
    }

    fn insert(&self, number: u64) {
        let full = self.filters().filter(|bloom| bloom.len() >= bloom.capacity).count();
        let step = full.min(self.0.len() - 1);
        let new = || Bloom::new(Self::FIRST_CAPACITY << (3 * step), Self::FALSE_POSITIVE_RATE);
        self.0[step].get_or_init(new).insert(Self::spread(number));
    }
}
