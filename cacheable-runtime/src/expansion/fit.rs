//! Makes a key or return type that does not fit one error, not one for each step that uses it.
//!
//! An expansion names each type once in a way that fails with our message, and then starts from
//! `Types`. Its methods exist only if the types fit. If not, the call derefs to `Unfit`, whose
//! results have unknown types, and after an error the compiler is silent about those.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::Deref;

use super::probe::Probe;
use crate::cache::Cache;
use crate::engine::Setup;
use crate::handle::Handle;
use crate::types::{Answer, Key, Layout, Value};

/// For an expansion to name. Naming a type of `Key` would report each of its bounds as well.
pub trait KeyPart {
    type Fits;
}

impl<K: Key> KeyPart for K {
    type Fits = ();
}

/// Asks the same of a part whose type is inferred.
pub fn key_part<K: Key>(part: K) -> K {
    part
}

/// The same for `Value`. The compiler takes its message from either trait, depending on the type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached",
    label = "the value must be `Clone + Send + Sync + 'static`",
    note = "derive `Clone` for it, or wrap it in an `Arc`"
)]
pub trait Cacheable {
    type Fits;
}

impl<V: Value> Cacheable for V {
    type Fits = ();
}

pub struct Types<T>(PhantomData<fn() -> T>);

impl<T> Types<T> {
    pub const NEW: Self = Self(PhantomData);
}

impl<B, K, S> Types<(B, K, S)> {
    pub fn infer(&self, _shape: S) {}

    pub fn infer_bound(&self, _: B) {}
}

impl<B: Key, K: Key, S> Types<(B, K, S)> {
    /// `Setup::new`, with the types that its closures need.
    pub fn setup(&self, name: &str, key_names: &'static str) -> Setup<B, K> {
        Setup::new(name, key_names)
    }
}

impl<T> Deref for Types<T> {
    type Target = Unfit;

    fn deref(&self) -> &Unfit {
        &Unfit
    }
}

pub struct Unfit;

impl Unfit {
    pub fn method<T>(&self, _: &Cache, _site: impl Sized, _setup: impl Sized) -> T {
        unreachable!("the expansion did not compile")
    }

    pub fn setup<T>(&self, _: &str, _: &str) -> T {
        unreachable!("the expansion did not compile")
    }

    pub fn bypass<T>(&self) -> T {
        unreachable!("the expansion did not compile")
    }

    pub fn batch<T>(&self, _: impl Sized) -> T {
        unreachable!("the expansion did not compile")
    }
}

/// Lets an expansion choose where an error about `T` points.
pub type Same<T> = T;

/// Aliases, because `mockall` cannot read a qualified path.
pub type ValueOf<R> = <R as Answer>::Value;
pub type ValueIn<F> = <F as Signature>::Value;
pub type ValueIf<F, const IS_RESULT: bool> = <F as Told<IS_RESULT>>::Value;

/// The same as `Signature`, for any return type, once a probe has said whether it is a `Result`.
pub trait Told<const IS_RESULT: bool> {
    type Value;
}

impl<F: FnOnce(&'static ()) -> R, R> Told<false> for F {
    type Value = R;
}

impl<F: FnOnce(&'static ()) -> Result<T, E>, T, E> Told<true> for F {
    type Value = T;
}

/// Names the value in a return type whose lifetimes are elided: `<fn(&()) -> R as Signature>::Value`.
pub trait Signature {
    type Value;
}

impl<F: FnOnce(&'static ()) -> R, R: Answer> Signature for F {
    type Value = R::Value;
}

#[diagnostic::on_unimplemented(
    message = "this batch must return `HashMap<{K}, {T}>`, or a `Result` of it",
    label = "must have the key and the value of the single method"
)]
pub trait Rows<K, T> {}

#[diagnostic::do_not_recommend]
impl<K, T, S> Rows<K, T> for HashMap<K, T, S> {}

#[diagnostic::do_not_recommend]
impl<K, T, S, E> Rows<K, T> for Result<HashMap<K, T, S>, E> {}

impl<K, V> Handle<K, V> {
    /// A method, so that a batch whose single method is missing gets no error from it.
    #[doc(hidden)]
    pub fn __value(&self) -> Probe<V> {
        Probe::NEW
    }
}

/// The types of a batch that shares the entries behind this handle.
pub fn batch_types<K, V, L: Layout>(_: &Handle<K, V>, _: L) -> Types<Handle<K, L::Item>> {
    Types::NEW
}

impl<K: Key, T: Value> Types<Handle<K, T>> {
    pub fn returning<R: Rows<K::Stored, T>>(&self) -> Types<(Handle<K, T>, R)> {
        Types::NEW
    }
}

impl<R: Rows<K::Stored, T>, K: Key, T: Value> Types<(Handle<K, T>, R)> {
    #[inline(always)]
    pub fn batch<Batch>(&self, batch: Batch) -> Batch {
        batch
    }
}

/// Compares a batch's keys with those of its single method, once.
#[inline(always)]
pub fn batch_keys<'a, K: Key, V>(_: &Handle<K, V>, keys: &'a [K::Stored]) -> &'a [K::Stored] {
    keys
}
