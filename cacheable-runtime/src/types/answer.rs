use std::convert::Infallible;

/// What a method caches: an `Option<T>`, whose null is `None`, or a `Vec<T>`, whose null is empty.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached",
    label = "the value must be `Clone + Send + Sync + 'static`",
    note = "derive `Clone` for it or wrap it in an `Arc`, and return it in an `Option` or a `Vec`"
)]
pub trait Value:
    Clone + Send + Sync + 'static + Nullable<Item: Clone + Send + Sync + 'static>
{
    #[doc(hidden)]
    fn null() -> Self;
    #[doc(hidden)]
    fn from_item(item: Self::Item) -> Self;
    #[doc(hidden)]
    fn item(&self) -> Option<&Self::Item>;
    #[doc(hidden)]
    fn into_item(self) -> Option<Self::Item>;
}

/// This is apart from `Value` because its impls must not ask for `'static`. The compiler forgets
/// lifetimes when it checks that a future is `Send`, and could not name `Item` for an `Arc<dyn Row>`.
pub trait Nullable {
    /// A value that is not null: the `T` of an `Option<T>`, or the whole `Vec<T>`.
    type Item;
}

impl<T> Nullable for Option<T> {
    type Item = T;
}

impl<T> Nullable for Vec<T> {
    type Item = Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> Value for Option<T> {
    fn null() -> Self {
        None
    }

    fn from_item(item: T) -> Self {
        Some(item)
    }

    fn item(&self) -> Option<&T> {
        self.as_ref()
    }

    fn into_item(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> Value for Vec<T> {
    fn null() -> Self {
        Self::new()
    }

    fn from_item(item: Self) -> Self {
        item
    }

    fn item(&self) -> Option<&Self> {
        (!self.is_empty()).then_some(self)
    }

    fn into_item(self) -> Option<Self> {
        (!self.is_empty()).then_some(self)
    }
}

/// A return type: a value, or a `Result` of one.
#[diagnostic::on_unimplemented(
    message = "`#[cacheable]` cannot tell what \"not found\" is in `{Self}`",
    label = "unsupported return type",
    note = "return `Option<T>`, `Vec<T>`, or a `Result` of either"
)]
pub trait Answer: Sized {
    /// The part that is cached.
    type Value;
    /// The part that never is.
    type Error;

    /// Puts the return type together.
    fn from_result(result: Result<Self::Value, Self::Error>) -> Self;
    /// Takes it apart.
    fn into_result(self) -> Result<Self::Value, Self::Error>;
}

macro_rules! answer_with {
    ($value:ty, $($parameter:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($parameter),*> Answer for $value {
            type Value = Self;
            type Error = Infallible;

            #[inline(always)]
            fn from_result(Ok(value): Result<Self, Infallible>) -> Self {
                value
            }

            #[inline(always)]
            fn into_result(self) -> Result<Self, Infallible> {
                Ok(self)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($parameter,)* E> Answer for Result<$value, E> {
            type Value = $value;
            type Error = E;

            #[inline(always)]
            fn from_result(result: Self) -> Self {
                result
            }

            #[inline(always)]
            fn into_result(self) -> Self {
                self
            }
        }
    };
}

answer_with!(Option<T>, T);
answer_with!(Vec<T>, T);
answer_with!(std::collections::HashMap<K, T, S>, K T S);
