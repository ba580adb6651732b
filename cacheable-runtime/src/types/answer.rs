//! Which part of a return type is cached.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;

/// What a method can cache: anything that is `Clone + Send + Sync + 'static`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached",
    label = "the value must be `Clone + Send + Sync + 'static`",
    note = "derive `Clone` for it, or wrap it in an `Arc`"
)]
pub trait Value: Clone + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> Value for T {}

/// A return type that is known to be a `Result` or known to be none, even in generic code.
#[diagnostic::on_unimplemented(
    message = "`#[cacheable]` cannot tell whether `{Self}` is a `Result`",
    label = "may be generic",
    note = "if it is not one, add the option `plain`"
)]
pub trait Answer: Sized {
    /// The part that is cached.
    type Value;
    /// The part that never is.
    type Error;

    /// Puts the return type together.
    fn from_result(result: Result<Self::Value, Self::Error>) -> Self;
    /// Takes it apart.
    fn into_result(self) -> Result<Self::Value, Self::Error>;
}

#[diagnostic::do_not_recommend]
impl<T, E> Answer for Result<T, E> {
    type Value = T;
    type Error = E;

    fn from_result(result: Self) -> Self {
        result
    }

    fn into_result(self) -> Self {
        self
    }
}

macro_rules! plain {
    ($([$($parameters:tt)*] $value:ty,)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($parameters)*> Answer for $value {
            type Value = Self;
            type Error = Infallible;

            fn from_result(Ok(value): Result<Self, Infallible>) -> Self {
                value
            }

            fn into_result(self) -> Result<Self, Infallible> {
                Ok(self)
            }
        }
    )*};
}

plain! {
    [T] Option<T>,
    [T] Vec<T>,
    [T] VecDeque<T>,
    [T] BTreeSet<T>,
    [T, S] HashSet<T, S>,
    [K, T] BTreeMap<K, T>,
    [K, T, S] HashMap<K, T, S>,
    [T: ?Sized] Arc<T>,
    [T: ?Sized] Box<T>,
    [T: ?Sized + ToOwned] Cow<'_, T>,
}
