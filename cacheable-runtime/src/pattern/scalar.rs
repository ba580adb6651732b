//! A column's value, as a database would compare it.
//!
//! It is read through `Hash`, which sees through references, `Option`s and newtypes, and so asks
//! nothing of their authors.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::xxh3_64;

use super::Term;
use super::call::OF_THIS_BUILD;
use super::loose::{END_OF_TEXT, fold, loose_hash};

#[derive(Clone, Copy)]
enum Kind {
    Integer = 1,
    Text,
    Uuid,
}

#[derive(Clone, Copy)]
pub(crate) struct Scalar {
    kind: Kind,
    /// The same for `7` and `"7"`, and for a UUID and its text.
    digest: u32,
}

impl Scalar {
    /// By its low 64 bits, so that its width and sign make no difference.
    #[inline]
    pub fn integer(bits: u64) -> Self {
        Self { kind: Kind::Integer, digest: xxh3_64(&bits.to_le_bytes()) as u32 }
    }

    pub fn uuid(bytes: [u8; 16]) -> Self {
        Self { kind: Kind::Uuid, digest: xxh3_64(&bytes) as u32 }
    }

    pub fn text(text: &str) -> Self {
        let folded = fold(text);
        let spelled = str::from_utf8(&folded).ok().and_then(|text| match text.len() {
            32 | 36 => Some(Self::uuid(parse_uuid(text)?)),
            _ => Some(Self::integer(text.parse::<i128>().ok()? as u64)),
        });
        let digest = spelled.map_or_else(|| xxh3_64(&folded) as u32, |scalar| scalar.digest);
        Self { kind: Kind::Text, digest }
    }

    /// `None` for `None`, and for anything that is not one integer, text or UUID.
    #[inline]
    pub fn of(value: &(impl Hash + ?Sized)) -> Option<Self> {
        let mut reader = Reader::Empty;
        value.hash(&mut reader);
        match reader {
            Reader::Integer(bits) => Some(Self::integer(bits)),
            Reader::Text(text) => Some(text),
            Reader::Bytes { uuid, .. } => uuid,
            Reader::Empty | Reader::Other => None,
        }
    }

    /// Values of two kinds say nothing about each other, so they count as of different columns.
    #[inline]
    pub fn in_column(self, column: u32) -> Term {
        Term { column: column ^ self.kind as u32, value: self.digest }
    }
}

pub(crate) fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let mut digits = text.chars().filter(|&it| it != '-').map(|it| it.to_digit(16));
    let number = digits.try_fold(0, |number: u128, digit| Some(number << 4 | u128::from(digit?)));
    number.map(u128::to_be_bytes)
}

/// A tenant is compared as a column is, and can also be of any other type.
#[inline]
pub fn tenant_digest(tenant: &(impl Hash + ?Sized)) -> u32 {
    match Scalar::of(tenant) {
        Some(scalar) => scalar.digest & !OF_THIS_BUILD,
        None => loose_hash(0, tenant) as u32 | OF_THIS_BUILD,
    }
}

/// What a value has fed to `Hash` so far.
enum Reader {
    Empty,
    Integer(u64),
    Bytes { text: Option<Scalar>, uuid: Option<Scalar> },
    Text(Scalar),
    Other,
}

impl Reader {
    #[inline]
    fn integer(&mut self, bits: u64) {
        *self = if matches!(self, Self::Empty) { Self::Integer(bits) } else { Self::Other };
    }
}

macro_rules! integers {
    ($($method:ident $integer:ty,)*) => {$(
        #[inline]
        fn $method(&mut self, number: $integer) {
            self.integer(number as u64);
        }
    )*};
}

impl Hasher for Reader {
    fn write(&mut self, bytes: &[u8]) {
        let uuid = bytes.try_into().ok().map(Scalar::uuid);
        *self = match self {
            Self::Empty => Self::Bytes { text: str::from_utf8(bytes).ok().map(Scalar::text), uuid },
            // An array feeds its length first.
            Self::Integer(16) => Self::Bytes { text: None, uuid },
            _ => Self::Other,
        };
    }

    #[inline]
    fn write_u8(&mut self, byte: u8) {
        match *self {
            Self::Bytes { text: Some(text), .. } if byte == END_OF_TEXT => *self = Self::Text(text),
            _ => self.integer(byte.into()),
        }
    }

    /// This is how an enum feeds its variant, which for `Some` is 1.
    #[inline]
    fn write_isize(&mut self, variant: isize) {
        if !(variant == 1 && matches!(self, Self::Empty)) {
            *self = Self::Other;
        }
    }

    integers! {
        write_u16 u16, write_u32 u32, write_u64 u64, write_u128 u128, write_usize usize,
        write_i8 i8, write_i16 i16, write_i32 i32, write_i64 i64, write_i128 i128,
    }

    fn finish(&self) -> u64 {
        0
    }
}
