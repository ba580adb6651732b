//! How a value maps to what is stored: an item, or the null marker.

use std::marker::PhantomData;

/// The impls must not ask for `'static`. The compiler forgets lifetimes when it checks that a future
/// is `Send`, and could not name `Item` for an `Arc<dyn Row>`.
pub trait Layout {
    type Value;
    /// A value that is not null.
    type Item;
    /// Whether the method has a way to say "no such row".
    const HAS_NULL: bool = true;
    /// Whether that way is the error of `not_found`.
    const NULL_IS_ERROR: bool = false;
    /// Whether the item is what is inside the value's `Some`.
    const UNWRAPS: bool = false;

    fn null() -> Option<Self::Value>;
    fn from_item(item: Self::Item) -> Self::Value;
    fn item(value: &Self::Value) -> Option<&Self::Item>;
    fn into_item(value: Self::Value) -> Option<Self::Item>;

    /// Whether an item that a batch has loaded stands for the null.
    fn is_null(_: &Self::Item) -> bool {
        false
    }
}

/// An `Option<T>`, whose null is `None`.
pub struct Optional<T>(pub(crate) PhantomData<fn() -> T>);
/// A `Vec<T>`, whose null is empty.
pub struct List<T>(pub(crate) PhantomData<fn() -> T>);
/// A value that is never null itself.
pub struct Whole<V, const NULL_IS_ERROR: bool>(pub(crate) PhantomData<fn() -> V>);

impl<T> Layout for Optional<T> {
    type Value = Option<T>;
    type Item = T;
    const UNWRAPS: bool = true;

    fn null() -> Option<Option<T>> {
        Some(None)
    }

    fn from_item(item: T) -> Option<T> {
        Some(item)
    }

    fn item(value: &Option<T>) -> Option<&T> {
        value.as_ref()
    }

    fn into_item(value: Option<T>) -> Option<T> {
        value
    }
}

impl<T> Layout for List<T> {
    type Value = Vec<T>;
    type Item = Vec<T>;

    fn null() -> Option<Vec<T>> {
        Some(Vec::new())
    }

    fn from_item(item: Vec<T>) -> Vec<T> {
        item
    }

    fn item(value: &Vec<T>) -> Option<&Vec<T>> {
        (!value.is_empty()).then_some(value)
    }

    fn into_item(value: Vec<T>) -> Option<Vec<T>> {
        (!value.is_empty()).then_some(value)
    }

    fn is_null(item: &Vec<T>) -> bool {
        item.is_empty()
    }
}

impl<V, const NULL_IS_ERROR: bool> Layout for Whole<V, NULL_IS_ERROR> {
    type Value = V;
    type Item = V;
    const HAS_NULL: bool = NULL_IS_ERROR;
    const NULL_IS_ERROR: bool = NULL_IS_ERROR;

    fn null() -> Option<V> {
        None
    }

    fn from_item(item: V) -> V {
        item
    }

    fn item(value: &V) -> Option<&V> {
        Some(value)
    }

    fn into_item(value: V) -> Option<V> {
        Some(value)
    }
}
