//! A filter as plain data.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use fastbloom::AtomicBloomFilter;
use roaring::RoaringTreemap;

use super::{Bloom, Filter, List, Shape, Written};

/// The bits that a known Bloom filter has; the filter's own Bloom filters; its bitmap; its hashes.
pub(crate) type FilterImage = (Vec<u64>, Vec<BloomImage>, Option<Vec<u8>>, Option<Vec<u64>>);

/// The capacity, the number of keys, the number of hashes and the bits.
type BloomImage = (usize, usize, u32, Vec<u64>);

/// Differs between releases of `fastbloom` that would misread each other's bits.
fn known_bits() -> Vec<u64> {
    let bloom = AtomicBloomFilter::with_num_bits(448).seed(&0).hashes(7);
    (1..=4).for_each(|number| _ = bloom.insert_hash(Written::spread(number)));
    bloom.iter().collect()
}

impl Filter {
    pub fn image(&self) -> FilterImage {
        let (scanned, blooms) = match self {
            Self::Bloom(bloom) => (None, vec![bloom.image()]),
            Self::Listed { scanned, written } => {
                (scanned.get(), written.filters().map(Bloom::image).collect())
            }
        };
        let (mut bitmap, mut hashes) = (None, None);
        match scanned {
            Some(List::Bitmap(numbers)) => {
                numbers.serialize_into(bitmap.insert(Vec::new())).expect("a `Vec` takes any write");
            }
            Some(List::Hashes(numbers)) => hashes = Some(numbers.iter().copied().collect()),
            None => {}
        }
        (known_bits(), blooms, bitmap, hashes)
    }

    /// `None` if it is not of this shape, or this build would misread it.
    pub fn from_image((known, blooms, bitmap, hashes): FilterImage, shape: Shape) -> Option<Self> {
        if known != known_bits() || blooms.iter().any(|(.., bits)| bits.is_empty()) {
            return None;
        }
        let mut blooms = blooms.into_iter().map(Bloom::from_image);
        let list = match (shape, bitmap, hashes) {
            (Shape::Bloom { .. }, None, None) => return blooms.next().map(Self::Bloom),
            (Shape::Bitmap, Some(bytes), _) => {
                List::Bitmap(RoaringTreemap::deserialize_from(&*bytes).ok()?)
            }
            (Shape::Hashes, _, Some(hashes)) => List::Hashes(hashes.into_iter().collect()),
            _ => return None,
        };
        let written =
            std::array::from_fn(|_| blooms.next().map_or_else(OnceLock::new, OnceLock::from));
        let filter = Self::Listed { scanned: list.into(), written: Box::new(Written(written)) };
        blooms.next().is_none().then_some(filter)
    }
}

impl Bloom {
    fn image(&self) -> BloomImage {
        (self.capacity, self.len(), self.bits.num_hashes(), self.bits.iter().collect())
    }

    fn from_image((capacity, distinct, hashes, bits): BloomImage) -> Self {
        let bits = AtomicBloomFilter::from_vec(bits).seed(&0).hashes(hashes);
        Self { bits, capacity, distinct: AtomicUsize::new(distinct) }
    }
}
