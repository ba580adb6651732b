//! `#[cache_evict]`: each form of target, on each kind of function.

use std::future::ready;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use cacheable_runtime::{Cache, cache_evict, cacheable};

use crate::{Failed, assert_cached, sent};

crate::repo!();

struct User {
    id: u8,
    name: String,
}

impl Repo {
    #[cacheable]
    fn by_id(&self, id: u8) -> Option<u8> {
        self.found(id)
    }

    #[cacheable(skip(_trace))]
    fn by_name(&self, shop: u8, _trace: (), name: &str) -> Option<u8> {
        self.found(shop).filter(|_| !name.is_empty())
    }

    #[cacheable]
    fn total(&self) -> Option<u8> {
        self.found(0)
    }

    /// Which of the ids 1 to 3 `write` removes.
    fn evicted_by<T>(&self, write: impl FnOnce(Self) -> T) -> Vec<u8> {
        (1..=3).for_each(|id| assert_eq!(self.by_id(id), Some(id)));
        write(self.clone());
        (1..=3).filter(|id| self.by_id_cache().peek(*id).is_none()).collect()
    }

    #[cache_evict(self.by_id(user.id), self.by_name(0, &user.name), self.total())]
    fn save(&self, user: User) -> User {
        user
    }

    #[cache_evict(self.by_id(..))]
    fn truncate(&self) {}

    #[cache_evict(self.by_id(id))]
    fn fail(&self, mut id: u8) -> Result<(), Failed> {
        id += 1;
        Err(Failed).inspect_err(|_| assert_ne!(id, 0))?;
        Ok(())
    }

    #[cache_evict(|id| self.by_id(*id))]
    fn insert(&self, outcome: Result<u8, Failed>) -> Result<u8, Failed> {
        outcome
    }

    #[cache_evict(|(first, _)| self.by_id(*first), |pair| { self.by_id(pair.1) })]
    fn insert_two(&self) -> (u8, u8) {
        (1, 3)
    }

    #[cache_evict(|shop| self.by_name(*shop, &name))]
    async fn insert_named(&self, name: String) -> Result<u8, Failed> {
        if name.is_empty() { Err(Failed) } else { Ok(0) }
    }

    #[cache_evict(self.by_id(id))]
    async fn write_async(&self, id: u8) -> Result<(), Rc<str>> {
        ready(()).await;
        Err("not `Send`".into())
    }

    #[cache_evict(self.by_id(id))]
    fn write_opaque(&self, id: u8) -> impl Future<Output = ()> + Send {
        ready(())
    }

    #[cache_evict(self.by_id(id), |_| self.by_id(self.tenant.try_into().unwrap()))]
    async fn write_mut(&mut self, id: u8) {
        self.tenant = 3;
    }

    #[cache_evict(self.by_id(id))]
    fn lend(&mut self, id: u8) -> &mut u32 {
        &mut self.tenant
    }

    #[cache_evict(self.by_id(id))]
    async fn write_arc(self: Arc<Self>, id: u8) {
        drop(self);
    }

    #[cache_evict(Self::by_id(self, id))]
    fn write_by_path(&self, id: u8) -> impl Iterator<Item = u8> + use<> {
        0..id
    }

    #[cache_evict(self.by_id(id))]
    fn write_with<T>(&self, id: u8, write: impl FnOnce() -> T) -> T {
        write()
    }

    #[cache_evict(self.by_id(first))]
    #[tracing::instrument(skip(self))]
    #[cache_evict(self.by_id(second))]
    async fn write_stacked(&self, first: u8, second: u8) {}
}

#[async_trait]
trait Writes {
    async fn delete(&self, id: u8) -> Result<(), Failed>;
    async fn create(&mut self, user: &User) -> Result<u8, Failed>;
}

#[async_trait]
impl Writes for Repo {
    #[cache_evict(self.by_id(id))]
    async fn delete(&self, id: u8) -> Result<(), Failed> {
        if id > 0 {
            return Ok(());
        }
        Err(Failed)
    }

    #[cache_evict(|id| self.by_id(*id), |_| self.by_id(user.id))]
    async fn create(&mut self, user: &User) -> Result<u8, Failed> {
        self.tenant += 1;
        Ok(user.id + 1)
    }
}

fn user(id: u8) -> User {
    User { id, name: "ada".into() }
}

#[test]
fn targets_are_written_as_calls_with_only_their_key_arguments() {
    let repo = Repo::new();
    assert_eq!((repo.by_name(0, (), "ada"), repo.by_name(0, (), "bob")), (Some(0), Some(0)));
    repo.total();
    assert_eq!(repo.evicted_by(|repo| repo.save(user(2))), [2]);
    assert_eq!(repo.by_name_cache().peek((0, "ada")), None);
    assert_eq!(repo.by_name_cache().peek((0, "bob")), Some(Some(0)));
    assert_eq!(repo.total_cache().peek(()), None);
}

#[test]
fn two_dots_evict_every_key() {
    assert_eq!(Repo::new().evicted_by(|repo| repo.truncate()), [1, 2, 3]);
}

#[test]
fn keys_are_read_before_the_body_and_evicted_after_an_error_too() {
    assert_eq!(Repo::new().evicted_by(|repo| repo.fail(1).unwrap_err()), [1]);
}

#[test]
fn what_the_body_caches_is_evicted_too() {
    let repo = Repo::new();
    assert_eq!(repo.write_with(1, || repo.by_id(1)), Some(1));
    assert_cached(&repo.calls, Some(1), || repo.by_id(1));
}

#[test]
fn a_closure_takes_its_key_from_the_successful_result() {
    let repo = Repo::new();
    assert_eq!(repo.evicted_by(|repo| repo.insert(Ok(2))), [2]);
    assert_eq!(repo.evicted_by(|repo| repo.insert_two()), [1, 3]);
    assert_eq!(repo.insert(Err(Failed)), Err(Failed));
}

#[test]
fn a_closure_can_read_an_argument_that_the_body_did_not_consume() {
    let repo = Repo::new();
    repo.by_name(0, (), "ada");
    assert_eq!(sent(repo.insert_named("ada".into())), Ok(0));
    assert_eq!(repo.by_name_cache().peek((0, "ada")), None);
}

#[test]
fn every_kind_of_method_can_evict() {
    let repo = Repo::new();
    assert_eq!(repo.evicted_by(|repo| sent(repo.write_async(1))), [1]);
    assert_eq!(repo.evicted_by(|repo| sent(repo.write_opaque(2))), [2]);
    assert_eq!(repo.evicted_by(|mut repo| sent(repo.write_mut(1))), [1, 3]);
    assert_eq!(repo.evicted_by(|mut repo| *repo.lend(3) = 1), [3]);
    assert_eq!(repo.evicted_by(|repo| sent(Arc::new(repo).write_arc(1))), [1]);
    assert_eq!(repo.evicted_by(|repo| repo.write_by_path(2)), [2]);
    assert_eq!(repo.evicted_by(|repo| sent(repo.write_stacked(1, 3))), [1, 3]);
    assert_eq!(repo.evicted_by(|repo| sent(repo.delete(2))), [2]);
    assert_eq!(repo.evicted_by(|mut repo| sent(repo.create(&user(1)))), [1, 2]);
}

mod free {
    use super::{Cache, cacheable};

    #[cacheable]
    pub fn global<const N: u8>(id: u8) -> Option<u8> {
        Some(id + N)
    }

    #[cacheable(skip(cache), cache = cache)]
    pub fn given(cache: &Cache, id: u8) -> Option<u8> {
        Some(id)
    }
}

#[cache_evict(free::global::<1>(id), free::given(&repo.cache)(id), repo.by_id(id))]
async fn write_free(repo: &Repo, id: u8) {}

#[test]
fn a_free_function_evicts_from_whichever_caches_its_targets_use() {
    let repo = Repo::new();
    let rows = (free::global::<1>(2), free::global::<2>(2), free::given(&repo.cache, 2));
    assert_eq!(rows, (Some(3), Some(4), Some(2)));
    assert_eq!(repo.evicted_by(|repo| sent(write_free(&repo, 2))), [2]);
    assert_eq!(free::global_cache::<1>().peek(2), None);
    assert_eq!(free::global_cache::<2>().peek(2), Some(Some(4)));
    assert_eq!(free::given_cache(&repo.cache).peek(2), None);
}
