//! Passing a load's error to the callers that waited for it.

use std::any::TypeId;
use std::sync::Arc;

use crate::limits::Unavailable;
use crate::shard::{Failure, SharedError};
use crate::types::Answer;

/// The type of error that a call can take from another's load, if any.
pub(crate) type ErrorType = Option<TypeId>;

/// The method's own return value, or the reason for its fallback.
pub type Loaded<R> = Result<R, Unavailable>;

/// How to copy an error, if its type allows.
pub struct ErrorSharing<E> {
    pub(crate) error_type: ErrorType,
    share: fn(&E) -> Option<SharedError>,
    receive: fn(&SharedError) -> Option<E>,
}

impl<E> Clone for ErrorSharing<E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for ErrorSharing<E> {}

impl<E> ErrorSharing<E> {
    /// Each waiter has to try for itself.
    pub const OFF: Self = Self { error_type: None, share: |_| None, receive: |_| None };

    pub(crate) fn by_cloning() -> Self
    where
        E: Clone + Send + Sync + 'static,
    {
        Self {
            error_type: Some(TypeId::of::<E>()),
            share: |error| Some(Arc::new(error.clone())),
            receive: |shared| shared.downcast_ref().cloned(),
        }
    }

    /// What the waiters of a load that returned this error are told.
    pub(crate) fn share(&self, error: &E) -> Option<Failure> {
        (self.share)(error).map(Failure::Error)
    }

    /// The answer of a call that has accepted `failure`.
    pub(crate) fn answer<R: Answer<Error = E>>(&self, failure: Failure) -> Loaded<R> {
        match failure {
            Failure::Refused(why) => Err(why),
            Failure::Error(shared) => {
                let error = (self.receive)(&shared).expect("the error is of the call's own type");
                Ok(R::from_result(Err(error)))
            }
        }
    }
}
