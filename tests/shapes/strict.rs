//! Expansions under the strictest lints, without a prelude, and with the runtime under another
//! name. The crate in `tests/edition-2021` includes this file too.

#![no_implicit_prelude]
#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, unused_qualifications, unused_results, clippy::pedantic)]

use ::renamed::{Cache, Limits, cache_evict, cacheable};
use ::std::collections::HashMap;
use ::std::future::Future;
use ::std::iter::Iterator as _;

// The usual names stay out of scope, so that an expansion cannot lean on them.
type Maybe<T> = ::std::option::Option<T>;
type Outcome<T> = ::std::result::Result<T, ::renamed::Unavailable>;
use ::std::option::Option::Some as Row;
use ::std::result::Result::Ok as Done;

/// A crate that passes the runtime on to its own users.
pub mod facade {
    pub use ::renamed::*;
}

/// Has a method for each part of an expansion.
#[derive(Clone, Debug, Default)]
pub struct Repo {
    cache: Cache,
    limits: Limits,
    tenant: u8,
}

/// Declares a handle.
pub trait Rows {
    /// Adds the tenant.
    #[cacheable(crate = ::renamed)]
    fn declared(&self, id: u8) -> impl Future<Output = Maybe<u8>>;
}

impl Rows for Repo {
    #[cacheable(crate = ::renamed)]
    fn declared(&self, id: u8) -> impl Future<Output = Maybe<u8>> {
        ::std::future::ready(Row(id + self.tenant))
    }
}

#[cacheable(crate = facade, key(tenant: u8 = self.tenant), limits = self.limits)]
impl Repo {
    /// Adds the tenant.
    ///
    /// # Errors
    /// If the load is refused.
    #[cacheable(ttl = "1h 30m", jitter = "1s", refresh = "1m", capacity = 10, weigh = |_| 1, validate = id > 0, bypass = id == 9, caller = id)]
    pub fn by_id(&self, id: u8) -> Outcome<Maybe<u8>> {
        Done(Row(id + self.tenant))
    }

    /// Ignores most of its arguments.
    #[cacheable(timeout = "1m", fallback = |_| Row(0))]
    pub async fn by_name(
        &self,
        _name: &str,
        _: ::std::option::Option<&str>,
        (low, _): (u8, u8),
    ) -> Maybe<u8> {
        self.declared(low).await
    }

    /// Adds the tenant to each.
    ///
    /// # Errors
    /// If the load is refused.
    #[cacheable(batch = by_id)]
    pub fn by_ids(&self, ids: &[u8]) -> Outcome<HashMap<u8, u8>> {
        Done(ids.iter().map(|id| (*id, id + self.tenant)).collect())
    }

    /// Writes a row.
    #[cache_evict(crate = facade, self.by_name(..), |id| self.by_id(*id))]
    pub async fn save(&self, id: u8) -> u8 {
        self.declared(id).await.unwrap_or(0)
    }
}

/// Doubles its argument.
#[must_use]
#[cacheable(crate = ::renamed)]
pub fn double(id: u8) -> Maybe<u8> {
    id.checked_mul(2)
}

/// Says that there is no row.
#[derive(Debug, PartialEq)]
pub struct NotFound;

/// Halves an even number.
///
/// # Errors
/// If it is odd.
#[cacheable(crate = ::renamed, cache = Cache::global(), skip(fresh), bypass = fresh, not_found = NotFound)]
pub fn half(fresh: bool, id: u8) -> ::std::result::Result<u8, NotFound> {
    id.is_multiple_of(2).then_some(id / 2).ok_or(NotFound)
}

/// Halves the even numbers.
#[must_use]
#[cacheable(crate = ::renamed, batch = half, skip(fresh))]
pub fn halves(fresh: bool, ids: &[u8]) -> HashMap<u8, u8> {
    ids.iter().filter(|id| id.is_multiple_of(2)).map(|id| (*id, id / 2)).collect()
}

/// Rounds down.
#[must_use]
#[cacheable(crate = ::renamed)]
pub fn floor(number: f64) -> f64 {
    number.floor()
}

#[::std::prelude::v1::test]
fn expansions_work_without_a_prelude() {
    use ::futures::executor::block_on;
    use ::std::assert_eq;

    let repo = <Repo as ::std::default::Default>::default();
    assert_eq!(repo.by_ids(&[1, 2]).map(|rows| rows.len()), Done(2));
    assert_eq!(repo.by_id(1), Done(Row(1)));
    assert_eq!(repo.by_id_cache().stats().hits, 1);
    assert_eq!(block_on(repo.by_name("a", Row("b"), (1, 2))), Row(1));
    assert_eq!(block_on(repo.save(1)), 1);
    assert_eq!(repo.declared_cache().stats().hits, 1);
    assert_eq!(repo.by_id_cache().stats().entries, 1);
    assert_eq!([double(1), double(1)], [Row(2); 2]);
    assert_eq!(double_cache().stats().loads, 1);
    assert_eq!((halves(false, &[1, 2]).len(), half(false, 2), floor(1.5)), (1, Done(1), 1.0));
    assert_eq!(half_cache().stats().hits, 1);
}
