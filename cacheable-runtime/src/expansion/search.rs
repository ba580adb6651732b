//! Explains the absence of something that the macro cannot see, such as the `cache` field.
//!
//! Using the thing infers `Search<Found>`, whose `require_..` methods are those of `Present`.
//! Without it nothing stops the inherent methods of `Search<Missing>` from being chosen, and their
//! unmet bounds print the fix.

use std::marker::PhantomData;

use super::probe::Probe;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Search<State>(PhantomData<State>);
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Found;
#[derive(Clone, Copy)]
pub struct Missing;

impl<State> Search<State> {
    pub const NEW: Self = Self(PhantomData);
}

impl Search<Found> {
    /// If the thing is missing the result has no type, so what is done with it adds no error.
    pub fn then<T>(self, value: T) -> T {
        value
    }
}

impl Search<Missing> {
    pub fn require_field<Owner: HasCacheField + ?Sized>(&self) {}
    pub fn require_no_impl<Function: IsFree>(&self) {}
    pub fn require_declaration<Function: IsDeclared>(&self) {}
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `cache` field to keep this method's entries in",
    label = "needs `self.cache`",
    note = "if it is a repository, add a field `cache: Cache`, or name another with `cache = self.field`",
    note = "if it is a row, name a cache and what identifies the row: `cache = Cache::global(), key(id: u64 = self.id)`"
)]
pub trait HasCacheField {}

#[diagnostic::on_unimplemented(
    message = "`#[cacheable]` cannot tell which type a function without `self` belongs to",
    label = "an associated function",
    note = "put `#[cacheable]` on the `impl` block as well"
)]
pub trait IsFree {}

#[diagnostic::on_unimplemented(
    message = "`#[cacheable]` cannot find this method's handle in its trait",
    label = "in a trait impl",
    note = "put `#[cacheable]` on the trait's method or on the `impl` block as well, or add `handle = false`",
    note = "if several traits have a method of this name, say which this is with `handle = TheTrait`"
)]
pub trait IsDeclared {}

pub mod traits {
    use super::{Found, Probe, Search};

    pub trait Present {
        fn require_field<Owner: ?Sized>(&self) {}
        fn require_no_impl<Function>(&self) {}
        fn require_declaration<Function>(&self) {}
    }

    impl Present for Search<Found> {}

    /// An inherent constant of the same name comes first.
    pub trait Plain {
        const IS_RESULT: bool = false;
    }

    impl<T> Plain for Probe<T> {}

    pub trait Field {
        fn __is_found(&self, search: &Search<Found>) -> Search<Found> {
            *search
        }
    }

    impl<T: ?Sized> Field for T {}
}
