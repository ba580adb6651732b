//! The one `Cache` that needs no owner.

use std::{error, fmt};

use once_cell::sync::OnceCell;

use super::Cache;

static GLOBAL: OnceCell<Cache> = OnceCell::new();

impl Cache {
    /// The cache that functions without `self` use. It is a [`Cache::new`], unless
    /// [`set_global`](Self::set_global) came first.
    #[inline]
    pub fn global() -> &'static Self {
        GLOBAL.get_or_init(Self::new)
    }

    /// Makes `cache` the global one, so that functions without `self` can have Redis, a clock or
    /// alerts. Call it at the start of `main`.
    ///
    /// # Errors
    /// If the global cache has been used or set before. That one stays in force.
    pub fn set_global(cache: Self) -> Result<(), GlobalInUse> {
        GLOBAL.set(cache).map_err(|_| GlobalInUse)
    }
}

/// [`Cache::set_global`] was called too late.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct GlobalInUse;

impl fmt::Display for GlobalInUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the global cache is already in use; call `Cache::set_global` once, before any cached function or `Cache::global()`")
    }
}

/// With the fix, since this is what `unwrap` and `main` print.
impl fmt::Debug for GlobalInUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GlobalInUse({self})")
    }
}

impl error::Error for GlobalInUse {}
