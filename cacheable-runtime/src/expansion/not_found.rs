//! The `not_found` option. It turns its error into `Ok(None)` on the way in and back on the way out,
//! so that the rest sees a method that returns `Result<Option<T>, E>`.

use std::marker::PhantomData;

use super::probe::{Otherwise, Probe};
use super::shape::Fallible;
use crate::engine::miss::Loaded;
use crate::types::Optional;

pub struct Marker<T, E>(PhantomData<fn() -> (T, E)>);

type Marked<T, E> = Result<Option<T>, E>;
type Test<E> = fn(&E) -> bool;

impl<T, E> Probe<Result<T, E>> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn marker<Here>(&self) -> Marker<T, E> {
        Marker(PhantomData)
    }
}

impl<T> Otherwise<T> {
    pub fn marker<Here: ReturnsResult>(&self) -> Here::Unknown {
        unreachable!("the expansion did not compile")
    }
}

#[diagnostic::on_unimplemented(
    message = "`not_found` names an error, but this function returns no `Result`",
    label = "needs a `Result`",
    note = "remove it; `None` and an empty `Vec` mean \"not found\" without it"
)]
pub trait ReturnsResult {
    /// The compiler is silent about what is done with this.
    type Unknown;
}

#[diagnostic::on_unimplemented(
    message = "`not_found` must be a unit variant of this function's error, `{E}`",
    label = "is a `{Self}`",
    note = "for any other error, write `not_found(|error| is_it, || make_it)`"
)]
pub trait Is<E>: Sized {
    /// `E`. If the bound fails it is unknown, so the pattern that tests it adds no error.
    type Tested;

    fn functions(test: Test<Self::Tested>, make: fn() -> Self) -> (Test<E>, fn() -> E);
}

#[diagnostic::do_not_recommend]
impl<E> Is<E> for E {
    type Tested = E;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn functions(test: Test<E>, make: fn() -> E) -> (Test<E>, fn() -> E) {
        (test, make)
    }
}

impl<T, E> Marker<T, E> {
    pub fn shape(&self) -> Fallible<Optional<T>, E> {
        Fallible(PhantomData)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn variant<X: Is<E>>(
        &self,
        make: fn() -> X,
        test: Test<X::Tested>,
    ) -> (Test<E>, fn() -> E) {
        X::functions(test, make)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn test(&self, test: Test<E>) -> Test<E> {
        test
    }

    pub fn mark_sync<Body: FnOnce() -> Result<T, E>>(
        &self,
        test: Test<E>,
        body: Body,
    ) -> impl FnOnce() -> Marked<T, E> + use<T, E, Body> {
        move || mark(test, body())
    }

    pub fn mark_async<Body: Future<Output = Result<T, E>>>(
        &self,
        test: Test<E>,
        body: Body,
    ) -> impl Future<Output = Marked<T, E>> + use<T, E, Body> {
        async move { mark(test, body.await) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn unmark(&self, marked: Marked<T, E>, make: impl FnOnce() -> E) -> Result<T, E> {
        marked?.ok_or_else(make)
    }

    pub fn unmark_loaded(
        &self,
        loaded: Loaded<Marked<T, E>>,
        make: impl FnOnce() -> E,
    ) -> Loaded<Result<T, E>> {
        loaded.map(|marked| self.unmark(marked, make))
    }
}

fn mark<T, E>(is_not_found: Test<E>, result: Result<T, E>) -> Marked<T, E> {
    match result {
        Err(error) if is_not_found(&error) => Ok(None),
        other => other.map(Some),
    }
}
