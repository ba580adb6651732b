//! Hashing that ignores case, accents and trailing spaces, as many databases do when they compare.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use smallvec::SmallVec;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// What `str` feeds to `Hash` after its bytes.
pub(super) const END_OF_TEXT: u8 = 0xff;

pub(super) type Folded = SmallVec<[u8; 64]>;

/// The same bytes for all the spellings of a text.
pub(super) fn fold(text: &str) -> Folded {
    let mut folded = Folded::new();
    if text.is_ascii() {
        folded.extend_from_slice(text.as_bytes());
        folded.make_ascii_lowercase();
    } else {
        for letter in text.chars() {
            match u8::try_from(letter).ok().filter(u8::is_ascii) {
                Some(ascii) => folded.push(ascii.to_ascii_lowercase()),
                None => decompose_compatible(letter, |part| push_plain(&mut folded, part)),
            }
        }
    }
    while folded.last() == Some(&b' ') {
        folded.pop();
    }
    folded
}

fn push_plain(folded: &mut Folded, letter: char) {
    // By way of the capitals, `ß` meets `ss` and `ς` meets `σ`.
    let letters = letter.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    letters.filter(|&it| !is_combining_mark(it)).for_each(|letter| {
        let mut buffer = [0; 4];
        let plain = without_stroke(letter).unwrap_or_else(|| letter.encode_utf8(&mut buffer));
        folded.extend_from_slice(plain.as_bytes());
    });
}

/// The letters that collations take for accented ones, although Unicode does not decompose them.
fn without_stroke(letter: char) -> Option<&'static str> {
    Some(match letter {
        'æ' => "ae",
        'œ' => "oe",
        'ø' => "o",
        'đ' | 'ð' => "d",
        'ħ' => "h",
        'ł' => "l",
        'ŧ' => "t",
        _ => return None,
    })
}

/// Gives one hash to keys whose texts differ only in spelling, and the same in every process.
pub struct LooseHasher {
    hash: u64,
    /// A 1, and then two bits for each thing that it was fed.
    outline: u64,
    /// Whether one of them was a `usize` of the size of a pointer, which no length has.
    pub(super) has_address: bool,
}

const INTEGER: u64 = 1;
const BYTES: u64 = 2;
const VARIANT: u64 = 3;

const ADDRESSES: Range<u64> = 1 << (usize::BITS / 2)..1 << 57;

impl LooseHasher {
    #[inline]
    pub(crate) fn new(seed: u64) -> Self {
        Self { hash: seed, outline: 1, has_address: false }
    }

    #[inline]
    fn add(&mut self, kind: u64, bytes: &[u8]) {
        self.hash = xxh3_64_with_seed(bytes, self.hash);
        self.outline = self.outline.saturating_mul(4).saturating_add(kind);
    }

    /// The kinds of its values, if it was fed just so many and none was an enum's variant. No change
    /// to their types could then have given another key this hash without changing that.
    pub(super) fn outline(&self, values: u32) -> Option<u64> {
        let has_variant = (0..values).any(|nth| self.outline >> (2 * nth) & VARIANT == VARIANT);
        (self.outline.ilog2() == 2 * values && !has_variant).then_some(self.outline)
    }

    #[cfg(feature = "redis")]
    pub(crate) fn texts(&self) -> usize {
        (0..self.outline.ilog2() / 2)
            .filter(|nth| self.outline >> (2 * nth) & VARIANT == BYTES)
            .count()
    }
}

macro_rules! integers {
    ($($method:ident $integer:ty,)*) => {$(
        #[inline]
        fn $method(&mut self, number: $integer) {
            self.add(INTEGER, &(number as u64).to_le_bytes());
        }
    )*};
}

impl Hasher for LooseHasher {
    fn write(&mut self, bytes: &[u8]) {
        match str::from_utf8(bytes) {
            Ok(text) => self.add(BYTES, &fold(text)),
            Err(_) => self.add(BYTES, bytes),
        }
    }

    integers! {
        write_u16 u16, write_u32 u32, write_u64 u64,
        write_i8 i8, write_i16 i16, write_i32 i32, write_i64 i64,
    }

    #[inline]
    fn write_u8(&mut self, byte: u8) {
        if byte != END_OF_TEXT || self.outline & VARIANT != BYTES {
            self.write_u64(byte.into());
        }
    }

    #[inline]
    fn write_usize(&mut self, number: usize) {
        self.has_address |= ADDRESSES.contains(&(number as u64));
        self.write_u64(number as u64);
    }

    fn write_u128(&mut self, number: u128) {
        self.add(INTEGER, &number.to_le_bytes());
    }

    #[inline]
    fn write_isize(&mut self, variant: isize) {
        self.add(VARIANT, &(variant as u64).to_le_bytes());
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.hash
    }
}

#[inline]
pub(crate) fn loose_hash(seed: u64, key: impl Hash) -> u64 {
    let mut hasher = LooseHasher::new(seed);
    key.hash(&mut hasher);
    hasher.finish()
}
