//! Between a handle's values and what is stored.

use crate::table::Item;
use crate::types::{AnyItem, Layout, Value, ValueSlot, restore_ref};

type Take<'a> = &'a mut dyn FnMut(&mut dyn ValueSlot);

/// A layout as a handle keeps it, whose type names only the value.
pub(crate) struct Conversions<V> {
    pub has_null: bool,
    pub null_is_error: bool,
    pub unwraps: bool,
    pub is_null: fn(&dyn AnyItem) -> bool,
    /// A copy of what is stored, unless that is a null which no value stands for.
    pub copy: fn(Option<Item<'_>>) -> Option<V>,
    /// Shows a closure the value as it is stored.
    pub offer: fn(V, Take<'_>),
}

impl<V> Conversions<V> {
    #[inline]
    pub fn of<L: Layout<Value = V, Item: Value>>() -> Self {
        Self {
            has_null: L::HAS_NULL,
            null_is_error: L::NULL_IS_ERROR,
            unwraps: L::UNWRAPS,
            is_null: |item| L::is_null(restore_ref(item)),
            copy: |stored| match stored {
                Some(item) => Some(L::from_item(item.get::<L::Item>().clone())),
                None => L::null(),
            },
            offer: |value, take| take(&mut L::into_item(value)),
        }
    }

    /// What `store` makes of the value.
    #[inline]
    pub fn store<R>(&self, value: V, mut store: impl FnMut(&mut dyn ValueSlot) -> R) -> R {
        let mut result = None;
        (self.offer)(value, &mut |slot| result = Some(store(slot)));
        result.expect("`offer` calls its closure")
    }
}

impl<V> Clone for Conversions<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Conversions<V> {}
