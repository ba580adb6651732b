//! Questions about a user's types that only method resolution can answer.
//!
//! Where two traits offer a method of one name, the one implemented on the type itself wins if its
//! bounds hold, and the one implemented on a reference to it is the fallback.

use std::convert::Infallible;
use std::marker::PhantomData;

use crate::cache::Cache;
use crate::types::Answer;

pub struct Probe<T>(PhantomData<fn() -> T>);

pub fn probe<T>() -> Probe<T> {
    Probe(PhantomData)
}

/// Can waiters have a clone of this error?
pub mod error_sharing {
    use super::Probe;
    use crate::load::ErrorSharing;

    pub trait CloneErrors<E> {
        fn error_sharing(&self) -> ErrorSharing<E>;
    }

    impl<E: Clone + Send + Sync + 'static> CloneErrors<E> for Probe<E> {
        fn error_sharing(&self) -> ErrorSharing<E> {
            ErrorSharing::by_cloning()
        }
    }

    pub trait KeepErrors<E> {
        fn error_sharing(&self) -> ErrorSharing<E> {
            ErrorSharing::OFF
        }
    }

    impl<E> KeepErrors<E> for &Probe<E> {}
}

/// Can an alert show this key?
pub mod key_text {
    use std::fmt::Debug;

    use super::Probe;
    use crate::method::DescribeKey;
    use crate::types::Key;

    pub trait DebugKeys<K: Key> {
        fn describer(&self) -> Option<DescribeKey<K>>;
    }

    impl<K: Key<Stored: Debug>> DebugKeys<K> for Probe<K> {
        fn describer(&self) -> Option<DescribeKey<K>> {
            Some(|key| format!("{key:?}"))
        }
    }

    pub trait OpaqueKeys<K: Key> {
        fn describer(&self) -> Option<DescribeKey<K>> {
            None
        }
    }

    impl<K: Key> OpaqueKeys<K> for &Probe<K> {}
}

/// Can a `#[cache_evict]` body fail?
pub mod outcome_kind {
    use super::{AsPlain, AsResult, Probe};

    pub trait IsResult {
        fn outcome_kind(&self) -> AsResult {
            AsResult
        }
    }

    impl<T, E> IsResult for Probe<Result<T, E>> {}

    pub trait IsPlain {
        fn outcome_kind(&self) -> AsPlain {
            AsPlain
        }
    }

    impl<T> IsPlain for &Probe<T> {}
}

pub struct AsResult;
pub struct AsPlain;

impl AsResult {
    pub fn split<T, E>(&self, returned: Result<T, E>) -> Result<T, E> {
        returned
    }

    pub fn join<T, E>(&self, outcome: Result<T, E>) -> Result<T, E> {
        outcome
    }
}

impl AsPlain {
    pub fn split<T>(&self, returned: T) -> Result<T, Infallible> {
        Ok(returned)
    }

    pub fn join<T>(&self, Ok(returned): Result<T, Infallible>) -> T {
        returned
    }
}

/// Does `self` have a `cache` field? Using the field infers `Found`. Without it, nothing stops the
/// inherent `require` of `Missing` from being chosen, and its unmet bound prints the fix.
pub struct CacheField<State>(PhantomData<State>);
pub struct Found;
pub struct Missing;

impl<State> CacheField<State> {
    #[expect(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl CacheField<Missing> {
    pub fn require<Owner: HasCacheField + ?Sized>(&self) {}
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `cache` field to keep this method's entries in",
    label = "needs `self.cache`",
    note = "add a field `cache: Cache`, or name another with `#[cacheable(cache = expr)]`"
)]
pub trait HasCacheField {}

pub mod cache_field {
    pub trait FieldIsThere {
        fn require<Owner: ?Sized>(&self) {}
    }

    impl FieldIsThere for super::CacheField<super::Found> {}
}

impl Cache {
    #[doc(hidden)]
    #[inline(always)]
    pub fn __is_the_field(&self, _: &CacheField<Found>) {}
}

/// Names the value in a return type whose lifetimes are elided: `<fn(&()) -> R as Signature>::Value`.
pub trait Signature {
    type Value;
}

impl<F: FnOnce(&'static ()) -> R, R: Answer> Signature for F {
    type Value = R::Value;
}
