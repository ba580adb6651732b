//! What happens on a miss: flight, then Redis, then limits, then the body, then the store.
//!
//! It is async code, which sync callers drive by parking their thread.

mod background;
mod batch;
mod fleet;
pub(crate) mod nesting;
mod origin;
mod single;
mod workers;

use std::sync::Arc;

pub use batch::Batch;
pub(crate) use nesting::LoaderId;
pub use single::Miss;
pub use workers::Executor;
pub(crate) use workers::Workers;

use crate::flight::{Failure, SharedError};
use crate::limits::{Limits, Unavailable};
use crate::method::{Core, LoadOptions};
use crate::monitor::Counter;
use crate::types::Answer;

/// One caller that missed.
pub(crate) struct Call<'a> {
    pub options: &'a LoadOptions,
    pub loader: LoaderId,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Answer,
    /// The same, but a value that is due for a refresh will not do.
    AnswerAfresh,
    Refresh,
    /// Load a key whose caller has had the fallback.
    Deferred,
}

impl<'a> Call<'a> {
    #[inline]
    fn new(options: &'a LoadOptions, purpose: Purpose) -> Self {
        Self { options, loader: LoaderId::new(), purpose }
    }

    pub fn is_background(&self) -> bool {
        matches!(self.purpose, Purpose::Refresh | Purpose::Deferred)
    }

    /// Counts how a caller was answered. A background load has none.
    pub fn count(&self, core: &Core, counter: Counter) {
        if !self.is_background() {
            core.count(counter);
        }
    }

    /// Whether this call is nested in a load that has a permit from the same `Limits`.
    #[inline]
    pub fn holds_permit(&self) -> bool {
        self.options.limits.as_ref().is_some_and(nesting::holds_permit)
    }

    #[inline]
    pub fn needs_permit(&self) -> bool {
        self.options.limits.is_some() && !self.holds_permit()
    }
}

/// Refuses a denied caller before it joins a flight, since its refusal is not for others to share.
#[inline]
fn check_caller(
    core: &Core,
    limits: Option<&Limits>,
    caller: Option<&str>,
) -> Result<(), Unavailable> {
    match limits.zip(caller) {
        Some((limits, caller)) if limits.is_denied(caller) => {
            Err(Unavailable::Denied.counted(core))
        }
        _ => Ok(()),
    }
}

/// How to pass an error to the callers that waited for it, if its type allows.
pub struct ErrorSharing<E> {
    share: fn(&E) -> Option<SharedError>,
    receive: fn(&SharedError) -> Option<E>,
}

impl<E> ErrorSharing<E> {
    /// Each waiter has to try for itself.
    pub const OFF: Self = Self { share: |_| None, receive: |_| None };

    pub(crate) fn by_cloning() -> Self
    where
        E: Clone + Send + Sync + 'static,
    {
        Self {
            share: |error| Some(Arc::new(error.clone())),
            receive: |shared| shared.downcast_ref().cloned(),
        }
    }

    /// What the followers of a failed load are told.
    fn tell(&self, failed: &Failed<E>) -> Option<Failure> {
        match failed {
            Failed::Error(error) => (self.share)(error).map(Failure::Error),
            Failed::Refused(why) => Some(Failure::Refused(*why)),
        }
    }

    /// What a follower makes of it. A batch and its single method may differ in what they can return.
    fn hear(&self, failure: &Failure, call: &Call<'_>, core: &Core) -> Option<Failed<E>> {
        let failed = match failure {
            Failure::Error(shared) => (self.receive)(shared).map(Failed::Error),
            Failure::Refused(why) => {
                call.options.expect_refusals().then_some(Failed::Refused(*why))
            }
        };
        failed.inspect(|_| core.count(Counter::Coalesced))
    }
}

enum Failed<E> {
    Error(E),
    Refused(Unavailable),
}

/// The method's own return value, or the reason for its fallback.
pub type Loaded<R> = Result<R, Unavailable>;

fn to_answer<R: Answer>(result: Result<R::Value, Failed<R::Error>>) -> Loaded<R> {
    match result {
        Ok(value) => Ok(R::from_result(Ok(value))),
        Err(Failed::Error(error)) => Ok(R::from_result(Err(error))),
        Err(Failed::Refused(why)) => Err(why),
    }
}
