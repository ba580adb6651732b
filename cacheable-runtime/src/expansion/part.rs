//! Key parts whose types nobody has written down: a tenant, and the values in `reads`.

use super::probe::{Otherwise, Probe};
use crate::types::key::{Borrowed, OptionBorrowed, Owned};

impl<T> Probe<T> {
    #[inline(always)]
    pub fn of(_: &T) -> Self {
        Self::NEW
    }
}

impl<'v, T: ?Sized> Probe<&'v T> {
    pub fn key_type(&self) -> Borrowed<T> {
        unreachable!("it only names a type")
    }

    #[inline(always)]
    pub fn view(&self, value: &&'v T) -> &'v T {
        value
    }
}

impl<'v, T: ?Sized> Probe<Option<&'v T>> {
    pub fn key_type(&self) -> OptionBorrowed<T> {
        unreachable!("it only names a type")
    }

    #[inline(always)]
    pub fn view(&self, value: &Option<&'v T>) -> Option<&'v T> {
        *value
    }
}

impl<T> Otherwise<T> {
    pub fn key_type(&self) -> Owned<T> {
        unreachable!("it only names a type")
    }

    #[inline(always)]
    pub fn view<'v>(&self, value: &'v T) -> &'v T {
        value
    }
}
