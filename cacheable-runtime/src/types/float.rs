//! Floating-point arguments, which have neither `Hash` nor `Eq`.

use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;

use super::key::{Key, Storable};

/// An argument of type `T` that is compared by its bits: `0.0` is not `-0.0`, and a NaN is itself.
#[derive(Debug)]
pub struct Bits<T>(PhantomData<fn(&T)>);

/// `f32` and `f64`, and `Option`s, pairs, triples and arrays of those.
pub trait Float: Copy + 'static {
    #[doc(hidden)]
    type Bits: Hash + Eq + Copy + Send + Sync;

    #[doc(hidden)]
    fn bits(self) -> Self::Bits;
}

impl<T: Float> Storable for Bits<T> {
    type Stored = T::Bits;
}

impl<T: Float> Key for Bits<T> {
    type Arg<'a> = T;
    type View<'a> = T::Bits;

    fn view_arg<'a>(arg: &'a Self::Arg<'_>) -> Self::View<'a> {
        arg.bits()
    }

    fn view(stored: &T::Bits) -> T::Bits {
        *stored
    }

    fn shorten<'a, 'b: 'a>(view: Self::View<'b>) -> Self::View<'a> {
        view
    }

    fn store(view: T::Bits) -> T::Bits {
        view
    }

    #[inline(always)]
    fn matches(view: T::Bits, stored: &T::Bits) -> bool {
        view == *stored
    }
}

/// A float as it is stored. Users cannot name it, so no batch can pass integers for it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FloatKey<Bits>(pub(crate) Bits);

impl fmt::Debug for FloatKey<u32> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f32::from_bits(self.0).fmt(f)
    }
}

impl fmt::Debug for FloatKey<u64> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f64::from_bits(self.0).fmt(f)
    }
}

macro_rules! floats {
    ($([$($parameters:tt)*] $float:ty => $bits:ty = |$value:pat_param| $convert:expr;)*) => {$(
        impl<$($parameters)*> Float for $float {
            type Bits = $bits;

            #[inline]
            fn bits(self) -> $bits {
                let $value = self;
                $convert
            }
        }
    )*};
}

floats! {
    [] f32 => FloatKey<u32> = |number| FloatKey(number.to_bits());
    [] f64 => FloatKey<u64> = |number| FloatKey(number.to_bits());
    [T: Float] Option<T> => Option<T::Bits> = |option| option.map(T::bits);
    [T: Float, const N: usize] [T; N] => [T::Bits; N] = |array| array.map(T::bits);
    [A: Float, B: Float] (A, B) => (A::Bits, B::Bits) = |(a, b)| (a.bits(), b.bits());
    [A: Float, B: Float, C: Float] (A, B, C) => (A::Bits, B::Bits, C::Bits) =
        |(a, b, c)| (a.bits(), b.bits(), c.bits());
}
