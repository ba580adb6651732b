//! Tables as users' structs describe them, and the checks that a pattern's values fit.
#![allow(missing_docs, reason = "what lacks them is public only to expansions")]

use std::borrow::{Borrow, Cow};
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use super::{Patterns, Scalar, TableId, Term, name_digest, table_id};

/// A struct that stands for a table in patterns. Derive it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a table",
    label = "a pattern starts with a table",
    note = "add `#[derive(Table)]` and `#[table(name = \"its_table\", by(id))]` to the struct"
)]
pub trait Table {
    /// The table's name in the database.
    const NAME: &'static str;
    /// The columns that rows are looked up by.
    const COLUMNS: &'static [Column];

    /// A struct with a [`Field`] for each of those.
    #[doc(hidden)]
    type By;
    #[doc(hidden)]
    const BY: Self::By;
}

/// A column of a [`Table`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its name in the database.
    pub name: &'static str,
    /// Whether a row's value never changes.
    pub is_fixed: bool,
}

/// Rows that have been written, for [`Cache::invalidate`](crate::Cache::invalidate).
/// [`rows!`](crate::rows) makes them.
#[derive(Clone, Debug, Default)]
#[must_use = "pass them to `Cache::invalidate`"]
pub struct Rows(#[doc(hidden)] pub Patterns);

#[inline(always)]
pub const fn table_of<T: Table>() -> TableId {
    const { table_id(T::NAME) }
}

pub const fn name_of<T: Table>() -> &'static str {
    T::NAME
}

/// A column whose values are of type `F`.
pub struct Field<F: ?Sized>(u32, PhantomData<fn(&F)>);

impl<F: ?Sized> Field<F> {
    pub const fn named(column: &str) -> Self
    where
        F: ColumnType,
    {
        Self(name_digest(column), PhantomData)
    }

    pub fn unnamed(&self) -> Option<Term> {
        None
    }

    #[inline]
    pub fn is<V: Fits<F, How> + ?Sized, How>(&self, value: &V) -> Option<Term> {
        Some(value.scalar()?.0.in_column(self.0))
    }
}

#[diagnostic::on_unimplemented(
    message = "rows cannot be looked up by a `{Self}`",
    label = "not an integer, `bool`, text or UUID, nor an `Option` or a newtype of one",
    note = "derive `Hash` for a newtype, or leave the column out of `by(..)`"
)]
pub trait ColumnType {
    fn scalar(&self) -> Option<Read>;
}

#[diagnostic::do_not_recommend]
impl<T: Hash + ?Sized> ColumnType for T {
    #[inline]
    fn scalar(&self) -> Option<Read> {
        Scalar::of(self).map(Read)
    }
}

/// Keeps `Scalar` out of the public traits.
pub struct Read(Scalar);

/// `How` is inferred. It only keeps the impls from overlapping.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot be the value of a column of type `{F}`",
    label = "must be a `{F}`, or a reference to or an `Option` of one"
)]
pub trait Fits<F: ?Sized, How>: ColumnType {}

pub struct Same;
pub struct Text;
pub struct Inside<How>(How);

#[diagnostic::do_not_recommend]
impl<F: Hash + ?Sized> Fits<F, Same> for F {}

#[diagnostic::do_not_recommend]
impl<V: Fits<F, How> + Hash + ?Sized, F: ?Sized, How> Fits<F, Inside<How>> for &V {}

#[diagnostic::do_not_recommend]
impl<V: Fits<F, How> + Hash + ?Sized, F: ?Sized, How> Fits<F, Inside<How>> for &mut V {}

#[diagnostic::do_not_recommend]
impl<V: Fits<F, How> + Hash, F: ?Sized, How> Fits<F, Inside<How>> for Option<V> {}

#[diagnostic::do_not_recommend]
impl<F: Borrow<str>> Fits<F, Text> for str {}

macro_rules! texts {
    ($($text:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Fits<String, Text> for $text {}
    )*};
}

texts!(Box<str>, Arc<str>, Cow<'_, str>);
