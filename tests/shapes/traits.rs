//! Traits that declare handles, and their impls.

use std::sync::Arc;

use async_trait::async_trait;
use cacheable_runtime::key::{Borrowed, Owned};
use cacheable_runtime::{Cache, Handle, cache_evict, cacheable};
use tracing::instrument;

use crate::{Failed, assert_cached, sent};

crate::repo!();

trait Plain {
    #[cacheable]
    fn plain(&self, id: u8) -> Option<u8>;

    #[cacheable(skip(trace))]
    fn scoped(&self, trace: &str, id: u8) -> Option<u32>;

    fn undeclared(&self, id: u8) -> Option<u8>;
}

impl Plain for Repo {
    #[cacheable(ttl = "1m")]
    fn plain(&self, id: u8) -> Option<u8> {
        self.found(id)
    }

    #[cacheable(skip(_trace), key(tenant: u32 = self.tenant))]
    fn scoped(&self, _trace: &str, _id: u8) -> Option<u32> {
        self.found(self.tenant)
    }

    #[cacheable(handle = false)]
    fn undeclared(&self, id: u8) -> Option<u8> {
        self.found(id)
    }
}

#[test]
fn a_declared_handle_works_through_dyn() {
    let repo = Repo::new();
    let plain: Arc<dyn Plain> = Arc::new(repo.clone());
    assert_cached(&repo.calls, Some(1), || plain.plain(1));
    plain.plain_cache().invalidate(1);
    assert_cached(&repo.calls, Some(1), || plain.plain(1));
}

#[test]
fn an_impl_can_bind_key_parts_that_its_trait_does_not_know() {
    let repo = Repo::new();
    let tenants: [Box<dyn Plain>; 2] =
        [1, 2].map(|tenant| Box::new(Repo { tenant, ..repo.clone() }) as _);
    assert_cached(&repo.calls, Some(1), || tenants[0].scoped("", 7));
    assert_cached(&repo.calls, Some(2), || tenants[1].scoped("", 7));
    assert_eq!(tenants[1].scoped_cache().peek(7), Some(Some(2)));
}

#[test]
fn a_trait_need_not_know_of_a_method_without_a_handle() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(1), || repo.undeclared(1));
}

trait Native {
    type Error;

    #[cacheable]
    async fn native(&self, name: &str) -> Result<Option<usize>, Self::Error>;

    #[cacheable]
    fn opaque(&self, name: &str) -> impl Future<Output = Option<usize>> + Send;

    #[cacheable]
    fn mixed(&self, name: &str) -> impl Future<Output = Vec<usize>> + Send;
}

impl Native for Repo {
    type Error = Failed;

    #[cacheable]
    async fn native(&self, name: &str) -> Result<Option<usize>, Self::Error> {
        Ok(self.found(name.len()))
    }

    #[cacheable]
    fn opaque(&self, name: &str) -> impl Future<Output = Option<usize>> + Send {
        std::future::ready(self.found(name.len()))
    }

    #[cacheable]
    async fn mixed(&self, name: &str) -> Vec<usize> {
        self.found(name.len()).into_iter().collect()
    }
}

#[test]
fn native_async_methods_are_cached_however_they_are_declared() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Ok(Some(1)), || sent(repo.native("a")));
    assert_cached(&repo.calls, Some(1), || sent(repo.opaque("a")));
    assert_cached(&repo.calls, vec![1], || sent(repo.mixed("a")));
    assert_eq!(repo.native_cache().peek("a"), Some(Some(1)));
}

#[async_trait]
trait Users: Send + Sync {
    #[cacheable]
    async fn by_name(&self, name: &str) -> Result<Option<usize>, Failed>;

    #[cacheable]
    async fn by_pair(&self, pair: (u8, u8)) -> Option<u8>;
}

#[async_trait]
impl Users for Repo {
    #[instrument(skip(self))]
    #[cacheable]
    async fn by_name(&self, mut name: &str) -> Result<Option<usize>, Failed> {
        name = name.strip_prefix('@').ok_or(Failed)?;
        Ok(self.found(name.len()))
    }

    #[cacheable]
    #[instrument(skip_all)]
    async fn by_pair(&self, (low, high): (u8, u8)) -> Option<u8> {
        self.found(high.checked_sub(low)?)
    }
}

#[test]
fn async_trait_methods_are_cached_through_dyn() {
    let repo = Repo::new();
    let users: Arc<dyn Users> = Arc::new(repo.clone());
    assert_cached(&repo.calls, Ok(Some(1)), || sent(users.by_name("@a")));
    assert_cached(&repo.calls, Some(2), || sent(users.by_pair((1, 3))));
    assert_eq!(sent(users.by_name("a")), Err(Failed));
    assert_eq!(sent(users.by_pair((3, 1))), None);
    users.by_name_cache().put("@a", Some(9));
    assert_eq!(sent(users.by_name("@a")), Ok(Some(9)));
}

struct Mock;

#[async_trait]
impl Users for Mock {
    async fn by_name(&self, _: &str) -> Result<Option<usize>, Failed> {
        Ok(Some(0))
    }

    fn by_name_cache(&self) -> Handle<Borrowed<str>, Option<usize>> {
        Handle::disabled()
    }

    async fn by_pair(&self, _: (u8, u8)) -> Option<u8> {
        None
    }

    fn by_pair_cache(&self) -> Handle<Owned<(u8, u8)>, Option<u8>> {
        Handle::disabled()
    }
}

#[cache_evict(users.by_name(name))]
fn rename(users: &dyn Users, name: &str) {}

#[test]
fn a_mock_has_handles_that_keep_nothing() {
    let handle = Mock.by_name_cache();
    handle.put("a", Some(9)).wait().unwrap();
    rename(&Mock, "b");
    assert_eq!((handle.peek("a"), sent(Mock.by_name("a"))), (None, Ok(Some(0))));
}

#[async_trait]
trait Defaults {
    fn query(&self) -> Option<u8>;
    fn cache(&self) -> &Cache;

    #[cacheable(cache = self.cache())]
    fn provided(&self) -> Option<u8> {
        self.query()
    }

    #[cacheable(cache = self.cache())]
    async fn provided_async(&self, name: &str) -> Option<u8> {
        self.query().filter(|_| !name.is_empty())
    }
}

struct Fixed<const N: u8>(Repo);

impl<const N: u8> Defaults for Fixed<N> {
    fn query(&self) -> Option<u8> {
        self.0.found(N)
    }

    fn cache(&self) -> &Cache {
        &self.0.cache
    }
}

struct Overriding(Repo);

impl Defaults for Overriding {
    fn query(&self) -> Option<u8> {
        None
    }

    fn cache(&self) -> &Cache {
        &self.0.cache
    }

    #[cacheable(cache = self.0.cache)]
    fn provided(&self) -> Option<u8> {
        self.0.found(7)
    }
}

#[test]
fn a_cached_default_method_can_be_overridden() {
    let repo = Overriding(Repo::new());
    assert_cached(&repo.0.calls, Some(7), || repo.provided());
    assert_eq!(repo.provided_cache().peek(()), Some(Some(7)));
}

trait Length {
    #[cacheable]
    fn length(&self) -> Option<usize>;
}

impl Length for str {
    #[cacheable(cache = Cache::global(), key(text: &str = self))]
    fn length(&self) -> Option<usize> {
        Some(self.len())
    }
}

#[test]
fn a_trait_can_be_implemented_for_an_unsized_type() {
    assert_eq!(["a".length(), "ab".length()], [Some(1), Some(2)]);
    assert_eq!("a".length_cache().peek(()), Some(Some(1)));
}

#[test]
fn a_default_method_has_entries_for_each_implementing_type() {
    let repo = Repo::new();
    let both: [&(dyn Defaults + Sync); 2] = [&Fixed::<0>(repo.clone()), &Fixed::<1>(repo.clone())];
    for (expected, fixed) in (0..).zip(both) {
        assert_cached(&repo.calls, Some(expected), || fixed.provided());
        assert_cached(&repo.calls, Some(expected), || sent(fixed.provided_async("a")));
        assert_eq!(fixed.provided_cache().peek(()), Some(Some(expected)));
    }
}

#[async_trait(?Send)]
trait Local {
    #[cacheable]
    async fn local<T: Default + ToString>(&mut self) -> Option<String>;
}

#[async_trait(?Send)]
impl Local for Repo {
    #[cacheable]
    async fn local<T: Default + ToString>(&mut self) -> Option<String> {
        self.tenant += 1;
        self.found(T::default().to_string())
    }
}

#[test]
fn a_generic_async_trait_method_has_entries_for_each_instantiation() {
    let mut repo = Repo::new();
    let calls = &repo.calls.clone();
    assert_cached(calls, Some("0".into()), || crate::support::now(repo.local::<u8>()));
    assert_cached(calls, Some("false".into()), || crate::support::now(repo.local::<bool>()));
    assert_eq!(repo.local_cache::<u8>().peek(()), Some(Some("0".into())));
}
