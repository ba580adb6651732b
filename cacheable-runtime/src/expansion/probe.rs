//! Questions about a user's types that only method resolution can answer.
//!
//! A method of `Probe<T>` is chosen if its bounds hold. Otherwise the call derefs to `Otherwise`.

use std::convert::Infallible;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::ops::Deref;

use crate::load::ErrorSharing;
use crate::method::DescribeKey;
use crate::types::Key;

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

impl<T, E> Probe<Result<T, E>> {
    /// Can a `#[cache_evict]` body fail?
    pub fn outcome_kind(&self) -> AsResult {
        AsResult
    }
}

impl<T> Deref for Probe<T> {
    type Target = Otherwise;

    fn deref(&self) -> &Otherwise {
        &Otherwise
    }
}

pub struct Otherwise;

impl Otherwise {
    pub fn error_sharing<E>(&self) -> ErrorSharing<E> {
        ErrorSharing::OFF
    }

    pub fn describer<Describe>(&self) -> Option<Describe> {
        None
    }

    pub fn outcome_kind(&self) -> AsPlain {
        AsPlain
    }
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
