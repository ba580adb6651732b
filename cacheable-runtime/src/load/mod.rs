//! What happens on a miss: flight, then Redis, then limits, then the body, then the store.
//!
//! Whatever has to wait is async code, which sync callers drive by parking their thread.

mod background;
mod batch;
mod errors;
mod fleet;
pub(crate) mod nesting;
mod origin;
mod single;
mod workers;

pub(crate) use background::{Erased, Plan};
pub use batch::Batch;
use errors::ErrorType;
pub use errors::{ErrorSharing, Loaded};
pub(crate) use nesting::LoaderId;
pub(crate) use single::{Load, Miss, Settled, Start};
pub(crate) use workers::{Executor, Workers};

use crate::flight::Failure;
use crate::limits::{Limits, Unavailable};
use crate::method::{Core, LoadOptions};
use crate::monitor::Counter;

/// One caller that missed.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub options: &'a LoadOptions,
    pub loader: LoaderId,
    pub purpose: Purpose,
}

/// A whole word, because copying a `Call` with padding in it stalls the processor.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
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

    #[inline]
    pub fn is_background(&self) -> bool {
        matches!(self.purpose, Purpose::Refresh | Purpose::Deferred)
    }

    /// Counts how a caller was answered. A background load has none.
    pub fn count(&self, core: &Core, counter: Counter) {
        if !self.is_background() {
            core.count(counter);
        }
    }

    /// Whether another's failure can be this call's answer. A batch and its single method may differ
    /// in what they can return.
    fn accepts(&self, failure: &Failure, errors: ErrorType, core: &Core) -> bool {
        let accepted = match failure {
            Failure::Error(shared) => errors == Some((**shared).type_id()),
            Failure::Refused(_) => self.options.expect_refusals(),
        };
        core.add(Counter::Coalesced, accepted.into());
        accepted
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
