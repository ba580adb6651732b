//! Generic functions and impls: each instantiation has its own entries, skipped arguments aside.

use std::any::type_name;
use std::hash::Hash;
use std::marker::PhantomData;

use cacheable_runtime::{Cache, cacheable};

use crate::support::Calls;
use crate::{assert_cached, sent};

crate::repo!();

trait Executor {
    type Error;

    fn fetch(self, id: u8) -> Result<u8, Self::Error>;
}

struct Pool;
struct Transaction;

impl Executor for &Pool {
    type Error = ();

    fn fetch(self, id: u8) -> Result<u8, ()> {
        Ok(id)
    }
}

impl Executor for &mut Transaction {
    type Error = String;

    fn fetch(self, id: u8) -> Result<u8, String> {
        Ok(id)
    }
}

impl Repo {
    #[cacheable]
    fn name_of<T: ?Sized>(&self) -> Option<&'static str> {
        self.found(type_name::<T>())
    }

    #[cacheable]
    async fn constant<const N: usize, const FLAG: bool>(&self) -> Option<(usize, bool)> {
        self.found((N, FLAG))
    }

    #[cacheable]
    fn convert<K, V>(&self, id: &K) -> Option<V>
    where
        K: Hash + Eq + Copy + Send + Sync + 'static,
        V: From<K> + Clone + Send + Sync + 'static,
    {
        self.found(V::from(*id))
    }

    #[cacheable(skip(db))]
    fn anonymous(&self, db: impl Executor, id: u8) -> Option<u8> {
        self.found(db.fetch(id).ok()?)
    }

    #[cacheable(skip(db))]
    async fn named<'e, E>(&self, db: E, id: u8) -> Result<Option<u8>, E::Error>
    where
        E: Executor + 'e,
    {
        Ok(self.found(db.fetch(id)?))
    }

    #[cacheable(skip(db), handle = false)]
    pub fn without_handle<T>(&self, db: impl Executor) -> Option<&'static str> {
        db.fetch(0).ok()?;
        self.found(type_name::<T>())
    }

    #[cacheable(skip(_witness))]
    fn witnessed<T>(&self, _witness: &T) -> Option<&'static str> {
        self.found(type_name::<T>())
    }

    #[cacheable(handle = false)]
    pub fn constant_without_handle<const N: u8>(&self) -> Option<u8> {
        self.found(N)
    }
}

#[test]
fn each_instantiation_of_a_method_has_its_own_entries_and_handle() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some("u8"), || repo.name_of::<u8>());
    assert_cached(&repo.calls, Some("str"), || repo.name_of::<str>());
    assert_cached(&repo.calls, Some("&u8"), || repo.name_of::<&u8>());
    repo.name_of_cache::<u8>().clear();
    assert_eq!(repo.name_of_cache::<u8>().peek(()), None);
    assert_eq!(repo.name_of_cache::<str>().peek(()), Some(Some("str")));
}

#[test]
fn const_parameters_split_entries() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some((1, true)), || sent(repo.constant::<1, true>()));
    assert_cached(&repo.calls, Some((2, true)), || sent(repo.constant::<2, true>()));
    assert_cached(&repo.calls, Some((2, false)), || sent(repo.constant::<2, false>()));
    assert_cached(&repo.calls, Some(1), || repo.constant_without_handle::<1>());
    assert_cached(&repo.calls, Some(2), || repo.constant_without_handle::<2>());
}

#[test]
fn keys_and_values_can_be_generic() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(1_u32), || repo.convert(&1_u8));
    assert_cached(&repo.calls, Some(1_u32), || repo.convert(&1_u16));
    assert_eq!(repo.convert_cache::<u8, u32>().peek(&1), Some(Some(1)));
}

#[test]
fn the_type_of_a_skipped_argument_does_not_split_entries() {
    let repo = Repo::new();
    assert_eq!(repo.anonymous(&Pool, 1), repo.anonymous(&mut Transaction, 1));
    assert_eq!(sent(repo.named(&Pool, 1)).ok(), sent(repo.named(&mut Transaction, 1)).ok());
    assert_eq!(repo.calls.count(), 2);

    repo.anonymous_cache().put(1, Some(9));
    repo.named_cache().put(1, Some(9));
    assert_eq!(repo.anonymous(&mut Transaction, 1), Some(9));
    assert_eq!(sent(repo.named(&mut Transaction, 1)), Ok(Some(9)));
}

#[test]
fn without_a_handle_only_the_other_parameters_split_entries() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some("u8"), || repo.without_handle::<u8>(&Pool));
    assert_cached(&repo.calls, Some("i8"), || repo.without_handle::<i8>(&Pool));
    assert_eq!((repo.without_handle::<u8>(&mut Transaction), repo.calls.count()), (Some("u8"), 2));
}

#[test]
fn the_type_of_a_skipped_argument_splits_entries_if_the_body_names_it() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some("u8"), || repo.witnessed(&0_u8));
    assert_cached(&repo.calls, Some("i8"), || repo.witnessed(&0_i8));
}

struct Table<'a, Row, const SHARD: u8> {
    cache: &'a Cache,
    calls: &'a Calls,
    row: PhantomData<Row>,
}

impl<'a, Row, const SHARD: u8> Table<'a, Row, SHARD> {
    fn of(repo: &'a Repo) -> Self {
        Self { cache: &repo.cache, calls: &repo.calls, row: PhantomData }
    }

    #[cacheable]
    fn describe(&self, prefix: &'a str) -> Option<String> {
        self.calls.record();
        Some(format!("{prefix}{}/{SHARD}", type_name::<Row>()))
    }

    #[cacheable(handle = false)]
    pub fn shard(&self) -> Option<u8> {
        self.calls.record();
        Some(SHARD)
    }
}

#[test]
fn each_instantiation_of_an_impl_has_its_own_entries() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some("u8/0".into()), || Table::<u8, 0>::of(&repo).describe(""));
    assert_cached(&repo.calls, Some("u8/1".into()), || Table::<u8, 1>::of(&repo).describe(""));
    assert_cached(&repo.calls, Some("&u8/1".into()), || Table::<&u8, 1>::of(&repo).describe(""));
    assert_cached(&repo.calls, Some(0), || Table::<u8, 0>::of(&repo).shard());
    assert_cached(&repo.calls, Some(1), || Table::<u8, 1>::of(&repo).shard());
}

#[cacheable]
fn name_of<T>() -> Option<&'static str> {
    Some(type_name::<T>())
}

#[cacheable]
fn number<const N: u8>() -> Option<u8> {
    Some(N)
}

#[test]
fn each_instantiation_of_a_free_function_has_its_own_entries() {
    assert_eq!([number::<1>(), number::<2>()], [Some(1), Some(2)]);
    assert_eq!([name_of::<u8>(), name_of::<i8>(), name_of::<u8>()], ["u8", "i8", "u8"].map(Some));
    assert_eq!(name_of_cache::<u8>().stats().hits, 1);
    assert_eq!(name_of_cache::<i8>().stats().hits, 0);
}
