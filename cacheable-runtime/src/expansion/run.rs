//! The two ends of a load that know the method's types: running its body, and building its answer.
//!
//! This is compiled for every method, so all that it can leave to the engine is left there.

use std::marker::PhantomData;
use std::pin::Pin;

use super::call::Returned;
use crate::engine::miss::{self, Erased, ErrorSharing, Executor, Loaded, Plan, Reply, Single};
use crate::limits::Unavailable;
use crate::shard::Failure;
use crate::types::{Key, erase, erase_ref, restore};

/// A call that the store did not answer.
pub struct Load<'a, B: Key, K: Key, R> {
    /// `None` if the body is simply to run.
    miss: Option<Single<'a, B, K>>,
    returns: PhantomData<fn() -> R>,
}

impl<'a, B: Key, K: Key, R: Returned> Load<'a, B, K, R> {
    #[inline(always)]
    pub(super) fn new(miss: Option<Single<'a, B, K>>) -> Self {
        Self { miss, returns: PhantomData }
    }

    /// For a body that may move or change the `Cache`.
    #[inline]
    pub fn detach(self) -> Load<'static, B, K, R> {
        Load::new(self.miss.map(Single::detach))
    }

    #[cold]
    #[inline(never)]
    pub fn run_sync(
        mut self,
        errors: ErrorSharing<R::Error>,
        body: impl FnOnce() -> R,
    ) -> Loaded<R> {
        let Some(miss) = &mut self.miss else { return Ok(body()) };
        let mut load = miss.load(false);
        if let Some(reply) = load.start_blocking(errors.error_type) {
            return answer(reply, &errors);
        }
        let inside = load.query().enter();
        let returned = body();
        drop(inside);
        finish(&mut load, Ok(returned), &errors)
    }

    /// Boxed, so that the future of a hit has no room for the body or the wait.
    #[cold]
    #[inline(never)]
    pub fn run_async(
        self,
        errors: ErrorSharing<R::Error>,
        body: impl Future<Output = R>,
    ) -> Pin<Box<impl Future<Output = Loaded<R>>>> {
        let mut miss = self.miss;
        Box::pin(async move {
            let Some(miss) = &mut miss else { return Ok(body.await) };
            let mut load = miss.load(true);
            if let Some(reply) = load.start(errors.error_type).await {
                return answer(reply, &errors);
            }
            let returned = load.query().drive(body).await;
            finish(&mut load, returned, &errors)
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
        match self.miss.map(Single::plan) {
            Some(Plan::Answer(reply, job)) => {
                if let Some(job) = job {
                    job.submit(Executor::Thread, Box::pin(async move { erased(body(), &errors) }));
                }
                answer(reply, &errors)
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
        errors: ErrorSharing<R::Error>,
        body: impl Future<Output = R> + Send + 'static,
    ) -> Pin<Box<impl Future<Output = Loaded<R>>>>
    where
        R: 'static,
    {
        let miss = self.miss;
        Box::pin(async move {
            let miss = match miss.map(Single::plan) {
                Some(Plan::Answer(reply, job)) => {
                    if let Some(job) = job {
                        job.submit(
                            Executor::Tokio,
                            Box::pin(async move { erased(body.await, &errors) }),
                        );
                    }
                    return answer(reply, &errors);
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

#[inline]
fn finish<R: Returned>(
    load: &mut miss::Load<'_>,
    returned: Result<R, Unavailable>,
    errors: &ErrorSharing<R::Error>,
) -> Loaded<R> {
    let result = match returned {
        Ok(returned) => returned.into_result(),
        Err(why) => {
            let timeout = Failure::Refused(why);
            return answer(load.fail(Some(timeout.clone())).ok_or(timeout), errors);
        }
    };
    match &result {
        Ok(value) => load.succeed(erase_ref(value)),
        Err(error) => {
            if let Some(stale) = load.fail(errors.share(error)) {
                return answer(Ok(stale), errors);
            }
        }
    }
    Ok(R::from_result(result))
}

fn answer<R: Returned>(reply: Reply, errors: &ErrorSharing<R::Error>) -> Loaded<R> {
    match reply {
        Ok(value) => Ok(R::from_result(Ok(restore(value)))),
        Err(failure) => errors.answer(failure),
    }
}

fn erased<R: Returned>(returned: R, errors: &ErrorSharing<R::Error>) -> Erased {
    returned.into_result().map(erase).map_err(|error| errors.share(&error))
}
