//! How a return type is taken apart and put together, and the probes that choose the way.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;

use super::probe::{Otherwise, Probe};
use crate::types::{Layout, List, Optional, Value, Whole};

/// The impls ask nothing of the types, for the reason that those of `Layout` do not.
pub trait Shape {
    type Returned;
    /// Of the part that is cached.
    type Layout: Layout;
    /// The part that never is.
    type Error;

    fn join(parts: Parts<Self>) -> Self::Returned;
    fn split(returned: Self::Returned) -> Parts<Self>;
    fn look_into(returned: &Self::Returned) -> Result<&ValueOf<Self>, &Self::Error>;

    #[inline(always)]
    fn found(item: ItemOf<Self>) -> Self::Returned {
        Self::join(Ok(Self::Layout::from_item(item)))
    }

    #[inline(always)]
    fn null() -> Self::Returned {
        Self::join(Ok(Self::Layout::null().expect("only a method with a null is given one")))
    }
}

/// A shape whose items can be cached.
pub trait Cached: Shape<Layout: Layout<Item: Value>> {}

impl<S: Shape<Layout: Layout<Item: Value>>> Cached for S {}

pub(super) type ItemOf<S> = <<S as Shape>::Layout as Layout>::Item;
type ValueOf<S> = <<S as Shape>::Layout as Layout>::Value;
type Parts<S> = Result<ValueOf<S>, <S as Shape>::Error>;

/// The value is returned as it is.
pub struct Bare<L>(PhantomData<fn() -> L>);
/// The value is returned in a `Result`.
pub struct Fallible<L, E>(pub(super) PhantomData<fn() -> (L, E)>);

impl<L> Bare<L> {
    pub fn of(_: L) -> Self {
        Self(PhantomData)
    }
}

impl<L: Layout> Shape for Bare<L> {
    type Returned = L::Value;
    type Layout = L;
    type Error = Infallible;

    #[inline(always)]
    fn join(Ok(value): Parts<Self>) -> L::Value {
        value
    }

    #[inline(always)]
    fn split(value: L::Value) -> Parts<Self> {
        Ok(value)
    }

    #[inline(always)]
    fn look_into(value: &L::Value) -> Result<&L::Value, &Infallible> {
        Ok(value)
    }
}

impl<L: Layout, E> Shape for Fallible<L, E> {
    type Returned = Result<L::Value, E>;
    type Layout = L;
    type Error = E;

    #[inline(always)]
    fn join(parts: Parts<Self>) -> Self::Returned {
        parts
    }

    #[inline(always)]
    fn split(returned: Self::Returned) -> Parts<Self> {
        returned
    }

    #[inline(always)]
    fn look_into(returned: &Self::Returned) -> Result<&L::Value, &E> {
        returned.as_ref()
    }
}

impl<T, E> Probe<Result<T, E>> {
    pub const IS_RESULT: bool = true;

    pub fn value(&self) -> Probe<T> {
        Probe::NEW
    }

    pub fn shape<L>(&self, _: L) -> Fallible<L, E> {
        Fallible(PhantomData)
    }

    pub fn refuse_errors<Here: IsNotNested>(&self) {}
}

impl<T> Probe<Option<T>> {
    pub fn layout(&self) -> Optional<T> {
        Optional(PhantomData)
    }
}

impl<T> Probe<Vec<T>> {
    pub fn layout(&self) -> List<T> {
        List(PhantomData)
    }
}

impl<V> Probe<V> {
    pub fn layout_with_marker(&self) -> Whole<V, true> {
        Whole(PhantomData)
    }
}

impl<T, E> Probe<Option<Result<T, E>>> {
    pub fn refuse_errors<Here: IsTransposed>(&self) {}
}

impl<T, E> Probe<Vec<Result<T, E>>> {
    pub fn refuse_errors<Here: IsCollected>(&self) {}
}

macro_rules! containers {
    ($([$($parameters:tt)*] $container:ty;)*) => {$(
        impl<T, E, $($parameters)*> Probe<$container> {
            pub fn refuse_errors<Here: IsOutermost>(&self) {}
        }
    )*};
}

containers! {
    [] Arc<Result<T, E>>;
    [] Box<Result<T, E>>;
    [] Arc<[Result<T, E>]>;
    [] Box<[Result<T, E>]>;
    [] VecDeque<Result<T, E>>;
    [const N: usize] [Result<T, E>; N];
    [K] BTreeMap<K, Result<T, E>>;
    [K, S] HashMap<K, Result<T, E>, S>;
}

impl<V> Otherwise<V> {
    pub fn value(&self) -> Probe<V> {
        Probe::NEW
    }

    pub fn shape<L>(&self, layout: L) -> Bare<L> {
        Bare::of(layout)
    }

    pub fn layout(&self) -> Whole<V, false> {
        Whole(PhantomData)
    }

    pub fn refuse_errors<Here>(&self) {}
}

/// For an expansion to put where an error is to point.
pub struct ReturnType;

#[diagnostic::on_unimplemented(
    message = "a `Result` inside an `Option` would be stored with its `Err`",
    label = "an error is never cached",
    note = "return `Result<Option<T>, E>`, which `transpose()` gives"
)]
pub trait IsTransposed {}

#[diagnostic::on_unimplemented(
    message = "a `Result` inside a `Vec` would be stored with its `Err`",
    label = "an error is never cached",
    note = "return `Result<Vec<T>, E>`, which `into_iter().collect()` gives"
)]
pub trait IsCollected {}

#[diagnostic::on_unimplemented(
    message = "a `Result` inside a pointer or a collection would be stored with its `Err`",
    label = "an error is never cached",
    note = "put the `Result` outside, as in `Result<Arc<T>, E>` or `Result<HashMap<K, T>, E>`"
)]
pub trait IsOutermost {}

#[diagnostic::on_unimplemented(
    message = "this method's value is a `Result`, which would be stored with its `Err`",
    label = "an error is never cached",
    note = "remove `plain` if it has that option; otherwise return one `Result`, with `?` on the other"
)]
pub trait IsNotNested {}

impl<T> Optional<T> {
    pub fn require_null<Here>(self) {}
}

impl<T> List<T> {
    pub fn require_null<Here>(self) {}
}

impl<V> Whole<V, false> {
    pub fn require_null<Here: HasNull<V>>(self) {}
}

#[diagnostic::on_unimplemented(
    message = "`validate` answers \"not found\", and `{V}` has no way to say so",
    label = "needs a null",
    note = "name the error that says it with `not_found = Error::NotFound`, or return an `Option`"
)]
pub trait HasNull<V> {}
