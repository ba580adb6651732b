//! Helps a body, and the closures among the options, to type-check where the expansion puts them.

use std::borrow::Borrow;

use crate::sync;

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    sync::block_on(future)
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
