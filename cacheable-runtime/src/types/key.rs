//! The key types of a [`Handle`](crate::Handle), for when one has to be written out.
//!
//! | Arguments | Key type |
//! |---|---|
//! | `id: u64` | `Owned<u64>` |
//! | `name: &str` | `Borrowed<str>` |
//! | `tag: Option<&str>` | `OptionBorrowed<str>` |
//! | `latitude: f64` | `Bits<f64>` |
//! | `shop: u32, name: &str` | `(Owned<u32>, Borrowed<str>)` |
//! | none | `()` |

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

pub use super::float::{Bits, Float};

/// A key that feeds `Hash` more than this many bytes is not cached.
const LARGEST_KEY: usize = 16 * 1024;

/// How a method's arguments form a key.
#[diagnostic::on_unimplemented(
    message = "this argument cannot be part of a cache key",
    label = "a key must be `Hash + Eq + Clone + Send + Sync + 'static`",
    note = "derive `Hash, PartialEq, Eq, Clone` for its type, or leave it out with `skip(..)` and add what identifies it with `key(name: Type = expr)`",
    note = "a float is a key only by value; for one that is borrowed or in a list, key on its `to_bits()`"
)]
pub trait Key: 'static + Storable<Stored: Send + Sync + 'static> {
    /// The key as a caller passes it.
    type Arg<'a>;
    /// The key as it is looked up: borrowed from either of the others.
    #[doc(hidden)]
    type View<'a>: Hash + Copy;

    #[doc(hidden)]
    fn view_arg<'a>(arg: &'a Self::Arg<'_>) -> Self::View<'a>;
    #[doc(hidden)]
    fn view(stored: &Self::Stored) -> Self::View<'_>;
    #[doc(hidden)]
    fn shorten<'a, 'b: 'a>(view: Self::View<'b>) -> Self::View<'a>;
    #[doc(hidden)]
    fn store(view: Self::View<'_>) -> Self::Stored;
    #[doc(hidden)]
    fn matches(view: Self::View<'_>, stored: &Self::Stored) -> bool;
}

mod sealed {
    /// This is apart from `Key` because, like those of `Layout`, its impls must not ask for `'static`.
    pub trait Storable {
        /// The key as the cache keeps it.
        type Stored;
    }
}
pub(crate) use sealed::Storable;

/// An argument of type `T`.
#[derive(Debug)]
pub struct Owned<T>(PhantomData<fn(&T)>);

/// An argument of type `&T`.
#[derive(Debug)]
pub struct Borrowed<T: ?Sized>(PhantomData<fn(&T)>);

/// An argument of type `Option<&T>`.
#[derive(Debug)]
pub struct OptionBorrowed<T: ?Sized>(PhantomData<fn(&T)>);

impl<T> Storable for Owned<T> {
    type Stored = T;
}

#[diagnostic::do_not_recommend]
impl<T: Hash + Eq + Clone + Send + Sync + 'static> Key for Owned<T> {
    type Arg<'a> = T;
    type View<'a> = &'a T;

    fn view_arg<'a>(arg: &'a Self::Arg<'_>) -> Self::View<'a> {
        arg
    }

    fn view(stored: &T) -> &T {
        stored
    }

    fn shorten<'a, 'b: 'a>(view: Self::View<'b>) -> Self::View<'a> {
        view
    }

    fn store(view: &T) -> T {
        view.clone()
    }

    #[inline(always)]
    fn matches(view: &T, stored: &T) -> bool {
        view == stored
    }
}

impl<T: ?Sized + ToOwned> Storable for Borrowed<T> {
    type Stored = T::Owned;
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized + Hash + Eq + ToOwned<Owned: Send + Sync> + 'static> Key for Borrowed<T> {
    type Arg<'a> = &'a T;
    type View<'a> = &'a T;

    fn view_arg<'a>(arg: &'a Self::Arg<'_>) -> Self::View<'a> {
        arg
    }

    fn view(stored: &T::Owned) -> &T {
        stored.borrow()
    }

    fn shorten<'a, 'b: 'a>(view: Self::View<'b>) -> Self::View<'a> {
        view
    }

    fn store(view: &T) -> T::Owned {
        view.to_owned()
    }

    #[inline(always)]
    fn matches(view: &T, stored: &T::Owned) -> bool {
        view == stored.borrow()
    }
}

impl<T: ?Sized + ToOwned> Storable for OptionBorrowed<T> {
    type Stored = Option<T::Owned>;
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized + Hash + Eq + ToOwned<Owned: Send + Sync> + 'static> Key for OptionBorrowed<T> {
    type Arg<'a> = Option<&'a T>;
    type View<'a> = Option<&'a T>;

    fn view_arg<'a>(arg: &'a Self::Arg<'_>) -> Self::View<'a> {
        *arg
    }

    fn view(stored: &Self::Stored) -> Option<&T> {
        stored.as_ref().map(Borrow::borrow)
    }

    fn shorten<'a, 'b: 'a>(view: Self::View<'b>) -> Self::View<'a> {
        view
    }

    fn store(view: Option<&T>) -> Self::Stored {
        view.map(T::to_owned)
    }

    #[inline(always)]
    fn matches(view: Option<&T>, stored: &Self::Stored) -> bool {
        view == Self::view(stored)
    }
}

macro_rules! tuple_key {
    ($($part:ident $position:tt)*) => {
        impl<$($part: Storable),*> Storable for ($($part,)*) {
            type Stored = ($($part::Stored,)*);
        }

        #[allow(unused_variables, clippy::unused_unit, reason = "for the empty tuple")]
        impl<$($part: Key),*> Key for ($($part,)*) {
            type Arg<'a> = ($($part::Arg<'a>,)*);
            type View<'a> = ($($part::View<'a>,)*);

            #[inline]
            fn view_arg<'a>(arg: &'a Self::Arg<'_>) -> Self::View<'a> {
                ($($part::view_arg(&arg.$position),)*)
            }

            #[inline]
            fn view(stored: &Self::Stored) -> Self::View<'_> {
                ($($part::view(&stored.$position),)*)
            }

            #[inline]
            fn shorten<'a, 'b: 'a>(view: Self::View<'b>) -> Self::View<'a> {
                ($($part::shorten(view.$position),)*)
            }

            #[inline]
            fn store(view: Self::View<'_>) -> Self::Stored {
                ($($part::store(view.$position),)*)
            }

            #[inline(always)]
            fn matches(view: Self::View<'_>, stored: &Self::Stored) -> bool {
                true $(&& $part::matches(view.$position, &stored.$position))*
            }
        }
    };
}

tuple_key!();
tuple_key!(A 0 B 1);
tuple_key!(A 0 B 1 C 2);
tuple_key!(A 0 B 1 C 2 D 3);
tuple_key!(A 0 B 1 C 2 D 3 E 4);
tuple_key!(A 0 B 1 C 2 D 3 E 4 F 5);
tuple_key!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
tuple_key!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
tuple_key!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8);
tuple_key!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9);
tuple_key!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10);
tuple_key!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

/// How many bytes a key feeds to `Hash`, or `None` if keeping it would let a caller fill memory.
#[inline]
pub(crate) fn size_of_key(key: impl Hash) -> Option<u32> {
    struct Size(usize);

    impl Hasher for Size {
        #[inline]
        fn write(&mut self, bytes: &[u8]) {
            self.0 += bytes.len();
        }

        fn finish(&self) -> u64 {
            self.0 as u64
        }
    }

    let mut size = Size(0);
    key.hash(&mut size);
    (size.0 <= LARGEST_KEY).then_some(size.0 as u32)
}
