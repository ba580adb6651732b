//! Questions about a user's types that only method resolution can answer.
//!
//! A method of `Probe<T>` is chosen if its bounds hold. Otherwise the call derefs to `Otherwise`.

use std::convert::Infallible;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::ops::{ControlFlow, Deref};

use crate::engine::miss::ErrorSharing;
use crate::engine::{Compare, DescribeKey};
use crate::types::{Key, Layout, Value, restore_ref};

pub struct Probe<T>(PhantomData<fn() -> T>);

impl<T> Probe<T> {
    pub const NEW: Self = Self(PhantomData);
}

impl<T, E: Clone + Send + Sync + 'static> Probe<Result<T, E>> {
    /// Can waiters have a clone of this error?
    pub fn error_sharing(&self) -> ErrorSharing<E> {
        ErrorSharing::by_cloning()
    }
}

impl<K: Key<Stored: Debug>> Probe<K> {
    /// Can an alert show this key?
    pub fn describer(&self) -> Option<DescribeKey<K>> {
        Some(|key| format!("{key:?}"))
    }
}

/// A probe of what a layout stores.
pub fn probe_item<L: Layout>(_: L) -> Probe<L::Item> {
    Probe::NEW
}

impl<T: Value + PartialEq> Probe<T> {
    /// Can an audit compare two of these?
    pub fn comparer(&self) -> Option<Compare> {
        Some(|a, b| restore_ref::<T>(a) == restore_ref::<T>(b))
    }
}

impl<T, E> Probe<Result<T, E>> {
    /// Can a `#[cache_evict]` body fail?
    pub fn outcome_kind(&self) -> AsResult<E> {
        AsResult(PhantomData)
    }
}

impl<T> Deref for Probe<T> {
    type Target = Otherwise<T>;

    fn deref(&self) -> &Otherwise<T> {
        &Otherwise(PhantomData)
    }
}

pub struct Otherwise<T>(PhantomData<fn() -> T>);

impl<T> Otherwise<T> {
    pub fn error_sharing<E>(&self) -> ErrorSharing<E> {
        ErrorSharing::OFF
    }

    pub fn describer<Describe>(&self) -> Option<Describe> {
        None
    }

    pub fn comparer(&self) -> Option<Compare> {
        None
    }

    pub fn outcome_kind(&self) -> AsPlain {
        AsPlain
    }
}

/// What a body returned: to keep while its receipt is awaited, or else to return as it is.
type Split<Returned, Kept> = ControlFlow<Returned, Kept>;

pub struct AsResult<E>(PhantomData<fn() -> E>);
/// Holding an error that is not `Send` across an await would cost the future its own `Send`.
pub struct AsLocalResult;
pub struct AsPlain;

impl<E: Send> AsResult<E> {
    pub fn split<T>(&self, returned: Result<T, E>) -> Split<Result<T, E>, Result<T, E>> {
        ControlFlow::Continue(returned)
    }

    pub fn join<T>(&self, kept: Result<T, E>) -> Result<T, E> {
        kept
    }
}

impl<E> Deref for AsResult<E> {
    type Target = AsLocalResult;

    fn deref(&self) -> &AsLocalResult {
        &AsLocalResult
    }
}

impl AsLocalResult {
    pub fn split<T, E>(
        &self,
        returned: Result<T, E>,
    ) -> Split<Result<T, E>, Result<T, Infallible>> {
        match returned {
            Ok(success) => ControlFlow::Continue(Ok(success)),
            failed => ControlFlow::Break(failed),
        }
    }

    pub fn join<T, E>(&self, Ok(success): Result<T, Infallible>) -> Result<T, E> {
        Ok(success)
    }
}

impl AsPlain {
    pub fn split<T>(&self, returned: T) -> Split<T, Result<T, Infallible>> {
        ControlFlow::Continue(Ok(returned))
    }

    pub fn join<T>(&self, Ok(returned): Result<T, Infallible>) -> T {
        returned
    }
}
