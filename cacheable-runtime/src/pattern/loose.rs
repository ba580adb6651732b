//! Hashing that ignores case, accents and trailing spaces, as many databases do when they compare.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) type Folded = SmallVec<[u8; 64]>;

/// The same bytes for all the spellings of a text.
pub(super) fn fold(text: &str) -> Folded {
    let mut folded = Folded::new();
    if text.is_ascii() {
        folded.extend_from_slice(text.as_bytes());
        folded.make_ascii_lowercase();
    } else {
        // By way of the capitals, `ß` meets `ss` and `ς` meets `σ`.
        let letters = text.nfkd().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
        for letter in letters.flat_map(char::to_lowercase).filter(|&it| !is_combining_mark(it)) {
            let mut buffer = [0; 4];
            let plain = without_stroke(letter).unwrap_or_else(|| letter.encode_utf8(&mut buffer));
            folded.extend_from_slice(plain.as_bytes());
        }
    }
    while folded.last() == Some(&b' ') {
        folded.pop();
    }
    folded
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
pub struct LooseHasher(u64);

impl LooseHasher {
    #[inline]
    pub(crate) fn new(seed: u64) -> Self {
        Self(seed)
    }

    #[inline]
    fn add(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64_with_seed(bytes, self.0);
    }
}

macro_rules! integers {
    ($($method:ident $integer:ty,)*) => {$(
        #[inline]
        fn $method(&mut self, number: $integer) {
            self.add(&number.to_le_bytes());
        }
    )*};
}

impl Hasher for LooseHasher {
    fn write(&mut self, bytes: &[u8]) {
        match str::from_utf8(bytes) {
            Ok(text) => self.add(&fold(text)),
            Err(_) => self.add(bytes),
        }
    }

    integers! { write_u8 u8, write_u16 u16, write_u32 u32, write_u64 u64, write_u128 u128, }

    #[inline]
    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[inline]
pub(crate) fn loose_hash(seed: u64, key: impl Hash) -> u64 {
    let mut hasher = LooseHasher::new(seed);
    key.hash(&mut hasher);
    hasher.finish()
}
