//! What the attribute does to a future: whether it is `Send`, how large it is, and when it starts.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::error::Error;
use std::future::ready;
use std::hint::black_box;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use cacheable_runtime::{cache_evict, cacheable};
use futures::future::{BoxFuture, FutureExt, LocalBoxFuture};

use crate::support::now;
use crate::{assert_cached, sent};

crate::repo!();

impl Repo {
    #[cacheable]
    async fn with_local_error(&self, id: u8) -> Result<Option<u8>, Rc<str>> {
        ready(()).await;
        if id == 0 { Err("zero".into()) } else { Ok(self.found(id)) }
    }

    #[cacheable(skip(counter))]
    async fn with_unshared_argument(&self, counter: Cell<u8>, id: u8) -> Option<u8> {
        ready(()).await;
        self.found(counter.get() + id)
    }

    #[cacheable]
    async fn local(&self, id: u8) -> Option<u8> {
        let id = Rc::new(id);
        ready(()).await;
        self.found(*id)
    }

    #[cacheable]
    async fn large(&self, id: u8) -> Option<usize> {
        let buffer = [id; 4096];
        ready(()).await;
        self.found(black_box(&buffer).len())
    }

    #[cacheable]
    async fn small(&self, id: u64) -> Option<u64> {
        self.found(id)
    }

    #[cacheable]
    fn opaque(&self, name: &str) -> impl Future<Output = Option<usize>> + Send {
        ready(self.found(name.len()))
    }

    #[cacheable]
    fn boxed<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Option<usize>> {
        async move { self.found(name.len()) }.boxed()
    }

    #[cacheable]
    fn boxed_local(&self, id: u8) -> LocalBoxFuture<'_, Option<u8>> {
        self.local(id).boxed_local()
    }

    #[cacheable]
    fn pinned(&self, id: u8) -> Pin<Box<dyn Future<Output = Option<u8>> + Send + '_>> {
        Box::pin(async move { self.found(id) })
    }

    #[cacheable]
    async fn fibonacci(&self, n: u64) -> Option<u64> {
        if n < 2 {
            return self.found(n);
        }
        self.found(Box::pin(self.fibonacci(n - 1)).await? + Box::pin(self.fibonacci(n - 2)).await?)
    }

    #[cacheable]
    fn depth(&self, n: u64) -> BoxFuture<'_, Option<u64>> {
        Box::pin(async move { self.found(if n == 0 { 0 } else { self.depth(n - 1).await? + 1 }) })
    }
}

#[test]
fn a_future_is_send_even_if_its_error_is_not() {
    let repo = Repo::new();
    assert_eq!(sent(repo.with_local_error(0)), Err("zero".into()));
    assert_cached(&repo.calls, Ok(Some(1)), || sent(repo.with_local_error(1)));
}

#[test]
fn a_future_is_send_even_if_an_argument_is_not_sync() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(3), || sent(repo.with_unshared_argument(Cell::new(1), 2)));
}

type AnyError = Box<dyn Error + Send + Sync>;
type Shared = Arc<dyn ToString + Send + Sync>;

/// The compiler's check for `Send` stumbles easily over lifetimes, even `'static` and hidden ones.
impl Repo {
    #[cacheable]
    async fn with_dyn_error(&self, id: u8) -> Result<Option<u8>, AnyError> {
        Ok(self.found(id))
    }

    #[cacheable]
    async fn with_dyn_value(&self, id: u8) -> Result<Option<Shared>, &'static str> {
        Ok(self.found(Arc::new(id) as Shared))
    }

    #[cacheable(key(table: Cow<'static, str> = "users".into()))]
    async fn with_static_key(&self, name: Cow<'static, str>) -> Vec<&'static str> {
        self.found("row").into_iter().filter(|_| !name.is_empty()).collect()
    }

    #[cacheable(batch = with_dyn_value)]
    async fn with_dyn_values(&self, ids: &[u8]) -> Result<HashMap<u8, Shared>, AnyError> {
        Ok(ids.iter().map(|id| (*id, Arc::new(*id) as Shared)).collect())
    }

    #[cacheable(batch = with_static_key)]
    async fn with_static_keys(
        &self,
        names: &[Cow<'static, str>],
    ) -> HashMap<Cow<'static, str>, Vec<&'static str>> {
        names.iter().map(|name| (name.clone(), vec!["batch"])).collect()
    }

    #[cache_evict(|name| self.with_static_key((*name).into()), self.with_dyn_value(..))]
    async fn write_static(&self) -> Result<&'static str, AnyError> {
        Ok("a")
    }
}

#[test]
fn a_future_is_send_even_if_its_types_have_lifetimes() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(1), || sent(repo.with_dyn_error(1)).unwrap());
    assert_cached(&repo.calls, true, || sent(repo.with_dyn_value(1)).unwrap().is_some());
    assert_cached(&repo.calls, vec!["row"], || sent(repo.with_static_key("a".into())));
    assert_eq!(sent(repo.with_dyn_values(&[1, 2])).unwrap().len(), 2);
    sent(repo.write_static()).unwrap();
    assert_eq!(sent(repo.with_static_keys(&["a".into()]))["a"], ["batch"]);
}

#[test]
fn a_body_need_not_be_send() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(1), || now(repo.local(1)));
    assert_eq!(now(repo.boxed_local(1)), Some(1));
    assert_eq!(repo.boxed_local_cache().peek(1), Some(Some(1)));
}

#[test]
fn a_future_has_no_room_for_its_body_or_for_waiting() {
    let repo = Repo::new();
    assert!(size_of_val(&repo.small(1)) <= 64, "{} bytes", size_of_val(&repo.small(1)));
    assert!(size_of_val(&repo.large(1)) <= 64, "{} bytes", size_of_val(&repo.large(1)));
    assert_cached(&repo.calls, Some(4096), || sent(repo.large(1)));
}

#[test]
fn a_function_that_returns_a_future_is_cached_like_an_async_one() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(2), || sent(repo.opaque("ab")));
    assert_cached(&repo.calls, Some(2), || sent(repo.boxed("ab")));
    assert_cached(&repo.calls, Some(2), || sent(repo.pinned(2)));
}

#[test]
fn a_future_reads_the_cache_when_it_is_polled() {
    let repo = Repo::new();
    repo.opaque_cache().put("ab", Some(0));
    let call = repo.opaque("ab");
    repo.opaque_cache().invalidate("ab");
    assert_eq!(repo.calls.count(), 0);
    assert_eq!(sent(call), Some(2));
}

#[test]
fn async_recursion_loads_each_key_once() {
    let repo = Repo::new();
    assert_eq!(sent(repo.fibonacci(40)), Some(102_334_155));
    assert_eq!(repo.calls.count(), 41);
    assert_eq!((sent(repo.depth(9)), sent(repo.depth(10))), (Some(9), Some(10)));
    assert_eq!(repo.calls.count(), 41 + 11);
}
