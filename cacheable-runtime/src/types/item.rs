//! Values without their type, which is how all but the first and last step of a call see them.

use std::any::Any;

/// A value that is not null.
pub trait AnyItem: Any + Send + Sync {
    fn boxed_clone(&self) -> Box<dyn AnyItem>;
    /// Offers `take` a clone, without allocating.
    fn offer_clone(&self, take: &mut dyn FnMut(&mut dyn ValueSlot));
}

impl<T: Clone + Send + Sync + 'static> AnyItem for T {
    #[inline]
    fn boxed_clone(&self) -> Box<dyn AnyItem> {
        Box::new(self.clone())
    }

    fn offer_clone(&self, take: &mut dyn FnMut(&mut dyn ValueSlot)) {
        take(&mut Some(self.clone()));
    }
}

/// An `Option` of an item on its owner's stack. The table takes the item only if it stores it.
pub trait ValueSlot: Any {
    fn item(&self) -> ValueRef<'_>;
}

impl<T: AnyItem> ValueSlot for Option<T> {
    fn item(&self) -> ValueRef<'_> {
        let Some(item) = self else { return None };
        Some(item)
    }
}

/// `None` is the null.
pub(crate) type AnyValue = Option<Box<dyn AnyItem>>;
pub(crate) type ValueRef<'a> = Option<&'a dyn AnyItem>;

const ONE_TYPE: &str = "a method's items have one type";

#[inline]
pub(crate) fn copy_of(value: ValueRef<'_>) -> AnyValue {
    value.map(AnyItem::boxed_clone)
}

pub(crate) fn restore<T: Any>(value: AnyValue) -> Option<T> {
    let Ok(item) = (value? as Box<dyn Any>).downcast() else { unreachable!("{ONE_TYPE}") };
    Some(*item)
}

#[inline]
pub(crate) fn restore_ref<T: Any>(item: &dyn AnyItem) -> &T {
    (item as &dyn Any).downcast_ref().expect(ONE_TYPE)
}
