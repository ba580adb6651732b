//! The steps of a call, in the order that an expansion takes them.

use std::any::type_name;
use std::borrow::Borrow;
use std::fmt::Display;
use std::pin::Pin;

use crate::cache::Cache;
use crate::handle::{Bound, Handle};
use crate::limits::Unavailable;
use crate::load::{ErrorSharing, Executor, Loaded, Miss};
use crate::lockfree::ArcRef;
use crate::method::{self, Lookup, Options, Setup, View};
use crate::monitor::Counter;
use crate::sync;
use crate::types::{Answer, Key, Value};

/// Tells apart two methods of one name on one type, such as a trait's and an inherent one.
pub struct Site<const TOKENS: u64>;

/// A method's entries in a `Cache`.
pub struct Method<'a, B: Key, K: Key, V>(ArcRef<'a, method::Method<B, K, V>>);

/// `site` is a value of a type that is unique to the method and its instantiation.
#[inline(always)]
pub fn method<B: Key, K: Key, V: Value, Site>(
    cache: &Cache,
    _site: Site,
    setup: impl FnOnce() -> Setup<B, K, V>,
) -> Method<'_, B, K, V> {
    Method(cache.method::<Site, B, K, V>(setup))
}

/// Picks, among the impls of a generic trait, the handle function that has these types.
#[inline(always)]
pub fn returning<Owner: ?Sized, K, V, F: FnOnce(&Owner) -> Handle<K, V>>(handle_function: F) -> F {
    handle_function
}

pub(super) fn without_paths(types: &str) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let pieces = types.split_inclusive(|c| !is_in_path(c));
    pieces.filter_map(|piece| piece.rsplit("::").next()).collect()
}

/// The default label: `Users::by_id`, without module paths.
pub fn name_in<Owner: ?Sized>(method: &str) -> String {
    format!("{}::{method}", without_paths(type_name::<Owner>()))
}

impl<B: Key, K: Key, V: Value> Method<'_, B, K, V> {
    /// The answer, for a call that is not valid.
    #[inline(always)]
    pub fn validate(&self, is_valid: bool, caller: impl Fn() -> Option<String>) -> Option<V> {
        let method = self.0.get();
        (!is_valid && !method.core.context.disabled).then(|| {
            method.core.count(Counter::ValidateRejections);
            method.note_absent(None, &caller);
            V::null()
        })
    }

    #[inline(always)]
    pub fn lookup(&self, key: View<'_, B, K>, caller: impl Fn() -> Option<String>) -> Lookup<V> {
        self.0.get().lookup(key, caller)
    }

    /// `None` means that the body is simply to run.
    #[inline]
    pub fn miss(
        &self,
        hash: u64,
        key: View<'_, B, K>,
        options: Options<V>,
        caller: impl Fn() -> Option<String>,
    ) -> Option<Miss<B, K, V>> {
        let enabled = !self.0.get().core.context.disabled;
        enabled.then(|| Miss::new(self.0.to_arc(), hash, key, options, caller))
    }

    pub fn handle(&self, bound: B::View<'_>, options: Options<V>) -> Handle<K, V> {
        Bound::handle(self.0.to_arc(), B::store(bound), options)
    }
}

pub fn caller(caller: &(impl Display + ?Sized)) -> Option<String> {
    Some(caller.to_string())
}

#[inline(always)]
pub fn no_caller() -> Option<String> {
    None
}

#[inline(always)]
pub fn answer<R: Answer>(value: R::Value) -> R {
    R::from_result(Ok(value))
}

#[cold]
#[inline(never)]
pub fn load_sync<B: Key, K: Key, R: Answer<Value: Value>>(
    miss: Option<Miss<B, K, R::Value>>,
    errors: ErrorSharing<R::Error>,
    body: impl FnOnce() -> R,
) -> Loaded<R> {
    match miss {
        Some(mut miss) => sync::block_on(miss.answer(errors, async { body() })),
        None => Ok(body()),
    }
}

/// Boxed, so that the future of a hit has no room for the body or the wait.
#[cold]
#[inline(never)]
pub fn load_async<B: Key, K: Key, R: Answer<Value: Value>>(
    miss: Option<Miss<B, K, R::Value>>,
    errors: ErrorSharing<R::Error>,
    body: impl Future<Output = R>,
) -> Pin<Box<impl Future<Output = Loaded<R>>>> {
    Box::pin(async move {
        match miss {
            Some(mut miss) => miss.answer(errors, body).await,
            None => Ok(body.await),
        }
    })
}

#[cold]
#[inline(never)]
pub fn load_or_queue_sync<B: Key, K: Key, R: Answer<Value: Value> + 'static>(
    miss: Option<Miss<B, K, R::Value>>,
    errors: ErrorSharing<R::Error>,
    body: impl FnOnce() -> R + Send + 'static,
) -> Loaded<R> {
    match miss {
        Some(miss) => {
            sync::block_on(miss.answer_or_queue(Executor::Thread, errors, async { body() }))
        }
        None => Ok(body()),
    }
}

#[cfg(feature = "tokio")]
#[cold]
#[inline(never)]
pub fn load_or_queue_async<B: Key, K: Key, R: Answer<Value: Value> + 'static>(
    miss: Option<Miss<B, K, R::Value>>,
    errors: ErrorSharing<R::Error>,
    body: impl Future<Output = R> + Send + 'static,
) -> Pin<Box<impl Future<Output = Loaded<R>>>> {
    Box::pin(async move {
        match miss {
            Some(miss) => miss.answer_or_queue(Executor::Tokio, errors, body).await,
            None => Ok(body.await),
        }
    })
}

/// Stands in for the function above, so that its absence is one error that names the fix.
#[cfg(not(feature = "tokio"))]
pub fn load_or_queue_async<M, E, R: NeedsTokio>(
    _: M,
    _: E,
    _: impl Future<Output = R>,
) -> std::future::Pending<Loaded<R>> {
    std::future::pending()
}

#[cfg(not(feature = "tokio"))]
#[diagnostic::on_unimplemented(
    message = "`refresh` and `defer` on an async method need the `tokio` feature",
    note = "add `features = [\"tokio\"]` to the `cacheable-runtime` dependency"
)]
pub trait NeedsTokio {}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    sync::block_on(future)
}

/// For a method with no option that could refuse a load.
#[inline(always)]
pub fn never_refused<R>(loaded: Loaded<R>) -> R {
    loaded.unwrap_or_else(|why| unreachable!("refused without limits, a timeout or defer: {why}"))
}

#[inline(always)]
pub fn or_fallback<R>(loaded: Loaded<R>, fallback: impl FnOnce(Unavailable) -> R) -> R {
    loaded.unwrap_or_else(fallback)
}

/// A return type that can carry a refusal.
#[diagnostic::on_unimplemented(
    message = "this method can be refused a load, and `{Self}` has no way to say so",
    label = "needs an answer for `Unavailable`",
    note = "add `fallback = |why| ..` to the attribute, or return a `Result` whose error implements `From<Unavailable>`"
)]
pub trait Refusable {
    fn refused(why: Unavailable) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E: From<Unavailable>> Refusable for Result<T, E> {
    fn refused(why: Unavailable) -> Self {
        Err(why.into())
    }
}

/// Gives a closure's parameter its type.
#[inline(always)]
pub fn apply<T: ?Sized, R>(value: &T, closure: impl FnOnce(&T) -> R) -> R {
    closure(value)
}

/// Gives an async block its return type, from a branch that is never taken.
pub fn returns<R>() -> R {
    unreachable!()
}

/// Runs a body as the function would have: once, so that it may give away what it captured.
#[inline(always)]
pub fn run<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[inline(always)]
pub fn run_future<R, F: Future<Output = R>>(body: impl FnOnce() -> F) -> F {
    body()
}

/// A write that Redis has not confirmed is replayed later, and does not fail the call.
#[inline(always)]
pub fn ignore<T>(_: T) {}

#[diagnostic::on_unimplemented(
    message = "`refresh` and `defer` run the body on a clone of `{Self}`",
    label = "must be `Clone + Send + Sync + 'static`",
    note = "derive `Clone` for it, or take `self: Arc<Self>`"
)]
pub trait Receiver: Clone {}

#[diagnostic::do_not_recommend]
impl<T: Clone> Receiver for T {}

pub fn keep_receiver<T: Receiver>(receiver: &T) -> T {
    receiver.clone()
}

/// A borrowed argument, made owned so that a background load can keep it.
pub struct Kept<T: ToOwned + ?Sized>(T::Owned);

impl<T: ToOwned + ?Sized> Kept<T> {
    pub fn new(argument: &T) -> Self {
        Self(argument.to_owned())
    }

    pub fn get(&self) -> &T {
        self.0.borrow()
    }
}
