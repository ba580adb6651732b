//! The steps of a call, in the order that an expansion takes them.
//!
//! Each is a method of what the step before returned, so that after a missing bound the compiler
//! has nothing to say about the rest (see `fit`).

use std::fmt::Display;
use std::pin::Pin;

use crate::cache::Cache;
use crate::handle::{Bound, Handle};
use crate::load::{ErrorSharing, Executor, Loaded, Miss};
use crate::lockfree::ArcRef;
use crate::method::{self, Lookup, Options, Setup, View};
use crate::monitor::Counter;
use crate::sync;
use crate::types::{Answer, Key, Value};

use super::fit::Types;

/// A return type, and what is cached of it.
pub trait Returned: Answer<Value: Value> {}

impl<R: Answer<Value: Value>> Returned for R {}

impl<B: Key, K: Key, R: Returned> Types<(B, K, R)> {
    /// `site` is a value of a type that is unique to the method and its instantiation.
    #[inline(always)]
    pub fn method<'a, Site>(
        &self,
        cache: &'a Cache,
        _site: Site,
        setup: impl FnOnce() -> Setup<B, K, R::Value>,
    ) -> Method<'a, B, K, R> {
        Method(cache.method::<Site, B, K, R::Value>(setup))
    }

    pub fn bypass(&self) -> Load<B, K, R> {
        Load { miss: None }
    }
}

/// A method's entries in a `Cache`.
pub struct Method<'a, B: Key, K: Key, R: Answer>(ArcRef<'a, method::Method<B, K, R::Value>>);

impl<B: Key, K: Key, R: Returned> Method<'_, B, K, R> {
    /// The answer, for a call that is not valid.
    #[inline(always)]
    pub fn validate(&self, is_valid: bool, caller: impl Fn() -> Option<String>) -> Option<R> {
        let method = self.0.get();
        (!is_valid && !method.core.context.disabled).then(|| {
            method.core.count(Counter::ValidateRejections);
            method.note_absent(None, &caller);
            self.answer(Value::null())
        })
    }

    #[inline(always)]
    pub fn lookup(
        &self,
        key: View<'_, B, K>,
        caller: impl Fn() -> Option<String>,
    ) -> Lookup<R::Value> {
        self.0.get().lookup(key, caller)
    }

    #[inline(always)]
    pub fn answer(&self, value: R::Value) -> R {
        R::from_result(Ok(value))
    }

    #[inline(always)]
    pub fn options(&self) -> Options<R::Value> {
        Options::DEFAULT
    }

    #[inline]
    pub fn miss(
        &self,
        hash: u64,
        key: View<'_, B, K>,
        options: Options<R::Value>,
        caller: impl Fn() -> Option<String>,
    ) -> Load<B, K, R> {
        let enabled = !self.0.get().core.context.disabled;
        let miss = enabled.then(|| Miss::new(self.0.to_arc(), hash, key, options, caller));
        Load { miss }
    }

    pub fn handle(&self, bound: B::View<'_>, options: Options<R::Value>) -> Handle<K, R::Value> {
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

/// A call that the store did not answer.
pub struct Load<B: Key, K: Key, R: Returned> {
    /// `None` if the body is simply to run.
    miss: Option<Miss<B, K, R::Value>>,
}

impl<B: Key, K: Key, R: Returned> Load<B, K, R> {
    #[cold]
    #[inline(never)]
    pub fn run_sync(self, errors: ErrorSharing<R::Error>, body: impl FnOnce() -> R) -> Loaded<R> {
        let mut body = Some(body);
        self.run_erased(errors, &mut || body.take().expect("a call runs its body once")())
    }

    /// Without the body's type, methods that have the same signature share this code.
    #[inline]
    fn run_erased(self, errors: ErrorSharing<R::Error>, body: &mut dyn FnMut() -> R) -> Loaded<R> {
        match self.miss {
            Some(mut miss) => sync::block_on(miss.answer(errors, async { body() })),
            None => Ok(body()),
        }
    }

    /// Boxed, so that the future of a hit has no room for the body or the wait.
    #[cold]
    #[inline(never)]
    pub fn run_async(
        self,
        errors: ErrorSharing<R::Error>,
        body: impl Future<Output = R>,
    ) -> Pin<Box<impl Future<Output = Loaded<R>>>> {
        let miss = self.miss;
        Box::pin(async move {
            match miss {
                Some(mut miss) => miss.answer(errors, body).await,
                None => Ok(body.await),
            }
        })
    }

    #[cold]
    #[inline(never)]
    pub fn run_or_queue_sync(
        self,
        errors: ErrorSharing<R::Error>,
        body: impl FnOnce() -> R + Send + 'static,
    ) -> Loaded<R>
    where
        R: 'static,
    {
        match self.miss {
            Some(miss) => {
                sync::block_on(miss.answer_or_queue(Executor::Thread, errors, async { body() }))
            }
            None => Ok(body()),
        }
    }

    #[cfg(feature = "tokio")]
    #[cold]
    #[inline(never)]
    pub fn run_or_queue_async(
        self,
        errors: ErrorSharing<R::Error>,
        body: impl Future<Output = R> + Send + 'static,
    ) -> Pin<Box<impl Future<Output = Loaded<R>>>>
    where
        R: 'static,
    {
        let miss = self.miss;
        Box::pin(async move {
            match miss {
                Some(miss) => miss.answer_or_queue(Executor::Tokio, errors, body).await,
                None => Ok(body.await),
            }
        })
    }

    /// Stands in for the method above, so that its absence is one error that names the fix.
    #[cfg(not(feature = "tokio"))]
    pub fn run_or_queue_async<E: NeedsTokio>(
        self,
        _: E,
        _: impl Future<Output = R>,
    ) -> std::future::Pending<Loaded<R>> {
        std::future::pending()
    }
}

#[cfg(not(feature = "tokio"))]
#[diagnostic::on_unimplemented(
    message = "`refresh` and `defer` on an async method need the `tokio` feature",
    note = "add `features = [\"tokio\"]` to the `cacheable-runtime` dependency"
)]
pub trait NeedsTokio {}
