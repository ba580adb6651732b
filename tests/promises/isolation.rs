//! Entries never cross caches, methods, instantiations or unequal keys.

use std::any::type_name;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use cacheable_runtime::{Cache, cacheable};

use crate::repo::Repo;
use crate::support::{Task, now};

/// All of its values hash alike.
#[derive(Clone, PartialEq, Eq)]
struct Colliding(u64);

impl Hash for Colliding {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Repo {
    #[cacheable]
    fn left(&self, _id: u64) -> Option<&'static str> {
        Some("left")
    }

    #[cacheable(name = "Repo::left")]
    fn right(&self, _id: u64) -> Option<&'static str> {
        Some("right")
    }

    #[cacheable]
    fn type_of<T: 'static>(&self) -> Option<&'static str> {
        Some(type_name::<T>())
    }

    #[cacheable]
    fn joined(&self, first: &str, second: Option<&str>) -> Option<String> {
        Some(format!("{first}|{second:?}"))
    }

    #[cacheable]
    async fn colliding(&self, key: Colliding) -> Option<u64> {
        self.query(key.0).await.ok().map(|_| key.0)
    }
}

struct Table<Row> {
    cache: Cache,
    tenant: u32,
    row: PhantomData<Row>,
}

impl<Row> Table<Row> {
    fn new(cache: &Cache, tenant: u32) -> Self {
        Self { cache: cache.clone(), tenant, row: PhantomData }
    }

    #[cacheable(tenant = self.tenant)]
    fn describe(&self) -> Option<(u32, &'static str)> {
        Some((self.tenant, type_name::<Row>()))
    }
}

#[test]
fn two_caches_share_nothing() {
    let (first, second) = (Repo::new(), Repo::new());
    second.update();
    assert_eq!((first.blocking(1), second.blocking(1)), (Some(1), Some(2)));
    second.cache.clear();
    assert_eq!(first.blocking_cache().peek(1), Some(Some(1)));
}

#[test]
fn clones_of_a_cache_share_its_entries() {
    let (first, mut second) = (Repo::new(), Repo::new());
    second.cache = first.cache.clone();
    first.blocking(1);
    assert_eq!(second.queries_in(|| second.blocking(1)), 0);
}

#[test]
fn a_new_cache_inherits_nothing_from_a_dropped_one() {
    for _ in 0..100 {
        let repo = Repo::new();
        assert_eq!(repo.queries_in(|| repo.blocking(1)), 1);
    }
}

#[test]
fn methods_with_the_same_signature_and_label_share_nothing() {
    let repo = Repo::new();
    assert_eq!((repo.left(1), repo.right(1)), (Some("left"), Some("right")));
    repo.left_cache().clear();
    assert_eq!(repo.right_cache().peek(1), Some(Some("right")));
}

#[test]
fn each_instantiation_has_its_own_entries() {
    let repo = Repo::new();
    assert_eq!((repo.type_of::<u8>(), repo.type_of::<i8>()), (Some("u8"), Some("i8")));
    assert_eq!(Table::<u8>::new(&repo.cache, 1).describe(), Some((1, "u8")));
    assert_eq!(Table::<i8>::new(&repo.cache, 1).describe(), Some((1, "i8")));
}

#[test]
fn a_handle_invalidates_its_own_tenant_and_clears_them_all() {
    let cache = Cache::new();
    let tenants = [1, 2].map(|tenant| Table::<u8>::new(&cache, tenant));
    let cached = || tenants.each_ref().map(|table| table.describe_cache().peek(()).is_some());
    assert_eq!(tenants.each_ref().map(Table::describe), [Some((1, "u8")), Some((2, "u8"))]);
    tenants[0].describe_cache().invalidate(());
    assert_eq!(cached(), [false, true]);
    tenants[0].describe_cache().clear();
    assert_eq!(cached(), [false, false]);
}

#[test]
fn keys_that_read_alike_as_text_stay_apart() {
    let repo = Repo::new();
    let keys = [("ab", Some("c")), ("a", Some("bc")), ("abc", Some("")), ("abc", None)];
    for (first, second) in keys.repeat(2) {
        assert_eq!(repo.joined(first, second), Some(format!("{first}|{second:?}")));
    }
    assert_eq!(repo.joined_cache().stats().loads, 4);
}

#[test]
fn keys_with_the_same_hash_keep_their_own_values() {
    let repo = Repo::new();
    let read_all = || (0..400).all(|id| now(repo.colliding(Colliding(id))) == Some(id));
    assert!(read_all());
    for id in (0..400).step_by(2) {
        repo.colliding_cache().invalidate(Colliding(id));
    }
    assert!(read_all());
    assert_eq!(repo.queries.count(), 600);
}

#[test]
fn keys_with_the_same_hash_do_not_share_a_load() {
    let repo = Repo::gated();
    let calls = [1, 2].map(|id| Task::start(repo.colliding(Colliding(id))));
    repo.gate.open();
    assert_eq!(calls.map(Task::finish), [Some(1), Some(2)]);
}
