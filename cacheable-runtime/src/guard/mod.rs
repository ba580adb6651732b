//! Guards: the set of keys that exist, so that no other key reaches the database.

mod filter;
#[cfg(feature = "redis")]
mod image;
mod key_set;
mod loader;
mod log;
mod registry;

use std::time::Duration;
use std::{error, fmt};

use filter::Shape;
#[cfg(feature = "redis")]
pub(crate) use image::Image;
pub(crate) use loader::Scan;
pub use loader::{GuardLoader, GuardReport};
#[cfg(feature = "redis")]
pub(crate) use log::Missed;
pub(crate) use log::{Interest, Moment};
pub(crate) use registry::Guards;

use crate::types::Key;
use crate::types::key::Owned;

/// The kind of filter to build with [`Handle::load_guard`](crate::Handle::load_guard).
///
/// `max_age` is how long a row inserted behind the cache's back may stay hidden. It counts from the
/// start of the scan; after it, the guard lets every key through.
pub struct Guard<K: Key> {
    shape: Shape,
    max_age: Duration,
    /// Turns a key into the number that the filter holds, where that is not its loose hash.
    number: Option<fn(K::View<'_>) -> u64>,
}

impl<K: Key> Guard<K> {
    /// A Bloom filter: any key type, in about 11 bits a key at a rate of 0.01 and 20 at 0.001.
    pub fn bloom(expected_keys: usize, false_positive_rate: f64, max_age: Duration) -> Self {
        let shape = Shape::Bloom { expected_keys, false_positive_rate };
        Self { shape, max_age, number: None }
    }

    /// A set of the keys' 64-bit hashes: any key type, in 10 to 20 bytes a key.
    pub fn exact(max_age: Duration) -> Self {
        Self { shape: Shape::Hashes, max_age, number: None }
    }
}

impl<T: Integer> Guard<Owned<T>>
where
    Owned<T>: for<'a> Key<View<'a> = &'a T>,
{
    /// A compressed bitmap: integer keys, exactly, in about one bit for each id of a dense range.
    pub fn bitmap(max_age: Duration) -> Self {
        Self { shape: Shape::Bitmap, max_age, number: Some(|key| key.to_bits()) }
    }
}

#[cfg(feature = "redis")]
impl<K: Key> Guard<K> {
    /// For a filter that was built with another hash than the usual one.
    pub(crate) fn hashing_with(self, hash: fn(K::View<'_>) -> u64) -> Self {
        Self { number: self.number.or(Some(hash)), ..self }
    }
}

impl<K: Key> Clone for Guard<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K: Key> Copy for Guard<K> {}

impl<K: Key> fmt::Debug for Guard<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Guard").field(&self.shape).field(&self.max_age).finish()
    }
}

/// A key that [`Guard::bitmap`] can hold. Implement it for a newtype around an integer.
#[diagnostic::on_unimplemented(
    message = "`Guard::bitmap` needs an integer key, and `{Self}` is not one",
    note = "use `Guard::bloom` or `Guard::exact`, or implement `Integer` for it"
)]
pub trait Integer: 'static {
    /// The same number for equal keys.
    fn to_bits(&self) -> u64;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Integer for $integer {
            fn to_bits(&self) -> u64 {
                *self as u64
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

/// Why a guard was not installed. The one before it, if any, stays as it was.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum GuardError {
    /// `expected_keys` was 0.
    NoKeysExpected,
    /// `false_positive_rate` was not strictly between 0 and 1.
    BadRate(f64),
    /// The filter would take more than 8 GiB.
    TooLarge,
    /// `max_age` had passed by the end of the scan.
    TooOld,
    /// During the scan there was a write that may have added any key, such as a `clear`.
    Outdated,
    /// The method has no way to say "not found", which is what a guard answers.
    NoNull,
}

impl fmt::Display for GuardError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoKeysExpected => f.write_str("`expected_keys` is 0; give the number of rows, with room to grow"),
            Self::BadRate(rate) => write!(f, "`false_positive_rate` is {rate}; give a fraction between 0 and 1, such as 0.01 for 1%"),
            Self::NoNull => f.write_str("a guard answers \"not found\", and this method has no way to say so; give it `not_found`, or return an `Option`"),
            Self::TooLarge => f.write_str("the filter would take over 8 GiB; lower `expected_keys` or raise `false_positive_rate`"),
            Self::TooOld => f.write_str("`max_age` passed before the scan ended; make it longer than the time between rebuilds"),
            Self::Outdated => f.write_str("the scan may have missed a row, because of a `clear` or a write that did not name its key; scan again"),
        }
    }
}

impl error::Error for GuardError {}
