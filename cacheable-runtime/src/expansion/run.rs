//! The two ends of a load that know the method's types: running its body, and building its answer.
//!
//! This is compiled for every method, so all that it can leave to the engine is left there.

use std::marker::PhantomData;
use std::pin::Pin;

use super::shape::Cached;
use crate::engine::miss::{self, Erased, ErrorSharing, Executor, Loaded, Plan, Reply, Single};
use crate::shard::Failure;
use crate::types::{AnyValue, Key, Layout, restore};

/// A call that the store did not answer.
pub struct Load<'a, B: Key, K: Key, S> {
    /// `None` if the body is simply to run.
    miss: Option<Single<'a, B, K>>,
    returns: PhantomData<fn() -> S>,
}

impl<'a, B: Key, K: Key, S: Cached> Load<'a, B, K, S> {
    #[inline(always)]
    pub(super) fn new(miss: Option<Single<'a, B, K>>) -> Self {
        Self { miss, returns: PhantomData }
    }

    /// For a body that may move or change the `Cache`.
    #[inline]
    pub fn detach(self) -> Load<'static, B, K, S> {
        Load::new(self.miss.map(Single::detach))
    }

    #[cold]
    #[inline(never)]
    pub fn run_sync(
        mut self,
        errors: ErrorSharing<S::Error>,
        body: impl FnOnce() -> S::Returned,
    ) -> Loaded<S::Returned> {
        let mut load = None;
        if let Some(answer) = Self::start_sync(&mut self.miss, &mut load, &errors) {
            return answer;
        }
        let Some(load) = &mut load else { return Ok(body()) };
        let returned = load.query().run(body);
        match finish::<S>(load, &returned, &errors) {
            Some(instead) => answer::<S>(Ok(instead), &errors),
            None => Ok(returned),
        }
    }

    /// Returns the answer, or `None` to run the body.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn start_sync<'m>(
        miss: &'m mut Option<Single<'a, B, K>>,
        load: &mut Option<miss::Load<'m>>,
        errors: &ErrorSharing<S::Error>,
    ) -> Option<Loaded<S::Returned>> {
        let reply = load.insert(miss.as_mut()?.load(false)).start_blocking(errors.error_type)?;
        Some(answer::<S>(reply, errors))
    }

    /// Boxed, so that the future of a hit has no room for the body or the wait.
    #[cold]
    #[inline(never)]
    pub fn run_async(
        self,
        errors: ErrorSharing<S::Error>,
        body: impl Future<Output = S::Returned>,
    ) -> Pin<Box<impl Future<Output = Loaded<S::Returned>>>> {
        let mut miss = self.miss;
        Box::pin(async move {
            let Some(miss) = &mut miss else { return Ok(body.await) };
            let mut load = miss.load(true);
            if let Some(reply) = load.start(errors.error_type).await {
                return answer::<S>(reply, &errors);
            }
            let returned = load.query().drive(body).await;
            let instead = match &returned {
                Ok(returned) => finish::<S>(&mut load, returned, &errors),
                Err(why) => load.fail(Some(Failure::Refused(*why))),
            };
            match instead {
                Some(instead) => answer::<S>(Ok(instead), &errors),
                None => returned,
            }
        })
    }

    #[cold]
    #[inline(never)]
    pub fn run_or_queue_sync(
        self,
        errors: ErrorSharing<S::Error>,
        body: impl FnOnce() -> S::Returned + Send + 'static,
    ) -> Loaded<S::Returned>
    where
        S: 'static,
    {
        match self.miss.map(Single::plan) {
            Some(Plan::Answer(reply, job)) => {
                if let Some(job) = job {
                    job.submit(
                        Executor::Thread,
                        Box::pin(async move { erased::<S>(body(), &errors) }),
                    );
                }
                answer::<S>(reply, &errors)
            }
            Some(Plan::Load(miss)) => Self::new(Some(miss)).run_sync(errors, body),
            None => Ok(body()),
        }
    }

    #[cfg(feature = "tokio")]
    #[cold]
    #[inline(never)]
    pub fn run_or_queue_async(
        self,
        errors: ErrorSharing<S::Error>,
        body: impl Future<Output = S::Returned> + Send + 'static,
    ) -> Pin<Box<impl Future<Output = Loaded<S::Returned>>>>
    where
        S: 'static,
    {
        let miss = self.miss;
        Box::pin(async move {
            let miss = match miss.map(Single::plan) {
                Some(Plan::Answer(reply, job)) => {
                    if let Some(job) = job {
                        job.submit(
                            Executor::Tokio,
                            Box::pin(async move { erased::<S>(body.await, &errors) }),
                        );
                    }
                    return answer::<S>(reply, &errors);
                }
                Some(Plan::Load(miss)) => Some(miss),
                None => None,
            };
            Self::new(miss).run_async(errors, body).await
        })
    }

    /// Stands in for the method above, so that its absence is one error that names the fix.
    #[cfg(not(feature = "tokio"))]
    pub fn run_or_queue_async<E: NeedsTokio>(
        self,
        _: E,
        _: impl Future<Output = S::Returned>,
    ) -> std::future::Pending<Loaded<S::Returned>> {
        std::future::pending()
    }
}

#[cfg(not(feature = "tokio"))]
#[diagnostic::on_unimplemented(
    message = "`refresh` and `defer` on an async method need the `tokio` feature",
    note = "add `features = [\"tokio\"]` to the `cacheable-runtime` dependency"
)]
pub trait NeedsTokio {}

/// Ends a load, and returns the answer to give in place of the body's, if there is one.
#[inline]
fn finish<S: Cached>(
    load: &mut miss::Load<'_>,
    returned: &S::Returned,
    errors: &ErrorSharing<S::Error>,
) -> Option<AnyValue> {
    match S::look_into(returned) {
        Ok(value) => load.succeed(S::Layout::item(value).map(|item| item as _)),
        Err(error) => load.fail(errors.share(error)),
    }
}

fn answer<S: Cached>(reply: Reply, errors: &ErrorSharing<S::Error>) -> Loaded<S::Returned> {
    match reply {
        Ok(value) => Ok(restore(value).map_or_else(S::null, S::found)),
        Err(failure) => errors.answer(failure).map(S::join),
    }
}

fn erased<S: Cached>(returned: S::Returned, errors: &ErrorSharing<S::Error>) -> Erased {
    let erase = |value| S::Layout::into_item(value).map(|item| Box::new(item) as _);
    S::split(returned).map(erase).map_err(|error| errors.share(&error))
}
