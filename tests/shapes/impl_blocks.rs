//! `#[cacheable]` on an impl block.

use std::any::type_name;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::time::Duration;

use async_trait::async_trait;
use cacheable_runtime::cacheable;

use crate::{Failed, assert_cached, sent};

crate::repo!();

#[cacheable(ttl = "10s", stale = "1s", timeout = "1m", skip(trace), key(tenant: u32 = self.tenant))]
impl Repo {
    #[cacheable]
    fn inheriting(&self, id: u32, trace: &str) -> Option<u32> {
        self.found(self.tenant + id).filter(|_| !trace.is_empty())
    }

    #[cacheable(ttl = "never")]
    async fn overriding(&self) -> Result<Option<u32>, Failed> {
        Ok(self.found(self.tenant))
    }

    #[cacheable(key(region: &str = "eu"))]
    fn with_more_parts(&self) -> Option<u32> {
        self.found(self.tenant)
    }

    #[cfg_attr(test, inline, cacheable)]
    fn conditional(&self) -> Option<u32> {
        self.found(self.tenant)
    }

    #[cfg_attr(not(test), cacheable)]
    fn never_cached(&self) -> Option<u32> {
        self.found(self.tenant)
    }

    #[cacheable(batch = inheriting)]
    fn many(&self, ids: &[u32]) -> HashMap<u32, u32> {
        ids.iter().map(|id| (*id, self.tenant + id)).collect()
    }
}

#[test]
fn a_method_takes_the_defaults_that_it_does_not_override() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Ok(Some(0)), || sent(repo.overriding()));
    assert_eq!(repo.inheriting(1, "a"), repo.inheriting(1, "b"));
    assert_eq!(repo.calls.count(), 2);
    repo.clock.advance(Duration::from_secs(11));
    assert_cached(&repo.calls, Some(1), || repo.inheriting(1, "a"));
    assert_eq!(repo.overriding_cache().peek(()), Some(Some(0)));
}

#[test]
fn no_method_loses_the_tenant_of_its_block() {
    let shared = Repo::new();
    for tenant in [1, 2] {
        let repo = Repo { tenant, ..shared.clone() };
        assert_cached(&repo.calls, Some(tenant), || repo.with_more_parts());
        assert_cached(&repo.calls, Some(tenant), || repo.conditional());
        assert_eq!(repo.many(&[0]), HashMap::from([(0, tenant)]));
    }
}

#[test]
fn a_method_without_the_attribute_is_left_alone() {
    let repo = Repo::new();
    assert_eq!((repo.never_cached(), repo.never_cached()), (Some(0), Some(0)));
    assert_eq!(repo.calls.count(), 2);
}

/// Stands for a trait of another crate, which declares no handles.
#[async_trait]
trait Foreign<const ORDER: u8> {
    type Row;

    async fn find(&self, id: u8) -> Option<Self::Row>;
}

struct Above(Repo);
struct Below(Repo);

#[cacheable(cache = self.0.cache)]
#[async_trait]
impl Foreign<0> for Above {
    type Row = u8;

    #[cacheable]
    async fn find(&self, id: u8) -> Option<Self::Row> {
        self.0.found(id)
    }
}

#[async_trait]
#[cacheable(cache = self.0.cache)]
impl Foreign<1> for Below {
    type Row = u8;

    #[cacheable]
    async fn find(&self, id: u8) -> Option<Self::Row> {
        self.0.found(id)
    }
}

#[test]
fn handles_move_to_an_inherent_impl_above_or_below_async_trait() {
    let repo = Repo::new();
    let (above, below) = (Above(repo.clone()), Below(repo.clone()));
    for _ in 0..2 {
        assert_cached(&repo.calls, Some(1), || sent(above.find(1)));
        assert_cached(&repo.calls, Some(1), || sent(below.find(1)));
        above.find_cache().invalidate(1);
        below.find_cache().invalidate(1);
    }
}

trait Declaring {
    #[cacheable]
    fn declared(&self, id: u8) -> Option<u8>;
    fn declared_many(&self, ids: &[u8]) -> HashMap<u8, u8>;
}

#[cacheable(ttl = "1s", handle = Declaring)]
impl Declaring for Repo {
    #[cacheable]
    fn declared(&self, id: u8) -> Option<u8> {
        self.found(id)
    }

    #[cacheable(batch = declared)]
    fn declared_many(&self, ids: &[u8]) -> HashMap<u8, u8> {
        ids.iter().map(|id| (*id, *id)).collect()
    }
}

#[test]
fn naming_the_trait_keeps_handles_in_it() {
    let repo = Repo::new();
    let declaring: &dyn Declaring = &repo;
    assert_cached(&repo.calls, Some(1), || declaring.declared(1));
    repo.clock.advance(Duration::from_secs(2));
    assert_eq!(declaring.declared_cache().peek(1), None);
    declaring.declared_many(&[1]);
    assert_eq!(declaring.declared_cache().peek(1), Some(Some(1)));
}

struct Model<T>(PhantomData<T>);

#[cacheable]
impl<T> Model<T> {
    #[cacheable]
    fn table(id: u8) -> Option<String> {
        Some(format!("{} {id}", type_name::<T>()))
    }

    #[cacheable(batch = table)]
    fn tables(ids: &[u8]) -> HashMap<u8, String> {
        ids.iter().map(|id| (*id, "from the batch".into())).collect()
    }
}

#[test]
fn an_associated_function_has_entries_for_each_type() {
    assert_eq!(Model::<u8>::table(1), Some("u8 1".into()));
    assert_eq!(Model::<i8>::table(1), Some("i8 1".into()));
    assert_eq!(Model::<u8>::tables(&[1])[&1], "u8 1");
    assert_eq!(Model::<u8>::table_cache().stats().hits, 1);
    assert_eq!(Model::<i8>::table_cache().stats().hits, 0);
}

struct Switched {
    repo: Repo,
    is_off: bool,
}

#[cacheable(cache = self.repo.cache, bypass = self.is_off)]
impl Switched {
    #[cacheable(skip(fresh), bypass = fresh)]
    fn row(&self, fresh: bool) -> Option<u8> {
        self.repo.found(1)
    }
}

#[cacheable(cache = self.repo.cache, skip(fresh), bypass = fresh)]
impl Switched {
    #[cacheable]
    fn with_argument(&self, fresh: bool) -> Option<bool> {
        self.repo.found(fresh)
    }

    #[cacheable(bypass = id == 0)]
    fn without_argument(&self, id: u8) -> Option<u8> {
        self.repo.found(id)
    }
}

#[test]
fn the_bypass_of_a_block_holds_beside_that_of_a_method() {
    let mut switched = Switched { repo: Repo::new(), is_off: false };
    assert_cached(&switched.repo.calls, Some(1), || switched.row(false));
    switched.row(true);
    switched.is_off = true;
    switched.row(false);
    assert_eq!(switched.repo.calls.count(), 3);
}

#[test]
fn a_term_does_not_apply_to_a_method_without_its_argument() {
    let switched = Switched { repo: Repo::new(), is_off: false };
    assert_cached(&switched.repo.calls, Some(false), || switched.with_argument(false));
    assert_eq!(switched.with_argument(true), Some(true));
    assert_cached(&switched.repo.calls, Some(1), || switched.without_argument(1));
}

#[cacheable(
    cache = self.repo.cache,
    skip(fresh),
    bypass = fresh || [self.is_off].iter().any(|id| *id) && matches!(Some(1), Some(id) if id > 0),
)]
impl Switched {
    #[cacheable(bypass = id == 0)]
    fn with_both(&self, fresh: bool, id: u8) -> Option<u8> {
        self.repo.found(id)
    }

    #[cacheable(bypass = false)]
    fn with_neither(&self) -> Option<u8> {
        self.repo.found(1)
    }

    #[cacheable]
    fn inheriting(&self, fresh: bool) -> Option<u8> {
        self.repo.found(1)
    }

    #[cacheable(bypass = fresh.is_empty())]
    fn with_another_type(&self, fresh: &str) -> Option<u8> {
        self.repo.found(1)
    }
}

#[test]
fn a_method_keeps_each_term_of_the_block_that_it_can_evaluate() {
    let mut switched = Switched { repo: Repo::new(), is_off: false };
    let call_all = |it: &Switched| {
        [it.with_both(false, 1), it.with_neither(), it.inheriting(false), it.with_another_type("a")]
    };
    assert_eq!((call_all(&switched), switched.repo.calls.count()), (call_all(&switched), 4));
    switched.with_both(true, 1);
    assert_eq!(switched.repo.calls.count(), 5);
    switched.is_off = true;
    call_all(&switched);
    assert_eq!(switched.repo.calls.count(), 9);
}
