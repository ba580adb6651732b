//! What tells one method's entries from another's, and what they are called.

use std::any::type_name;
use std::marker::PhantomData;

use crate::handle::Handle;

/// Tells apart two methods of one name on one type, such as a trait's and an inherent one.
pub struct Expansion<const NUMBER: u64>;

/// Stands for the types that a method without a handle is instantiated with.
#[inline(always)]
pub fn instantiation<Types>() -> PhantomData<Types> {
    PhantomData
}

/// Picks, among the impls of a generic trait, the handle function that has these types.
#[inline(always)]
pub fn returning<Owner: ?Sized, K, V, F: FnOnce(&Owner) -> Handle<K, V>>(handle_function: F) -> F {
    handle_function
}

/// Stops a method whose site is an inherent handle function that shadows its generic trait's. That
/// site would be the same for all the trait's instantiations.
///
/// Only the names of types can tell. `Here` is declared in the method, so its name has the impl's
/// header, with `_` for each parameter.
#[track_caller]
pub fn refuse_shadowed<Here, HandleFunction>(_: HandleFunction) {
    refuse_if_shadowed(type_name::<Here>(), type_name::<HandleFunction>());
}

/// Not generic, so that it is not compiled again for each method.
#[track_caller]
fn refuse_if_shadowed(here: &str, function: &str) {
    let is_generic =
        |name: &str| name.split(|c| !is_in_path(c) && c != '\'').any(|word| word == "_");
    if trait_in(function).is_none()
        && let Some(declarer) = trait_in(here).filter(|name| is_generic(name))
    {
        panic!(
            "the inherent `{}` hides the handle of `{declarer}`, so its instantiations could share \
             entries; name the trait with `#[cacheable(handle = {declarer})]`, giving its parameters",
            without_paths(function),
            declarer = without_paths(declarer),
        );
    }
}

/// The trait in `<Type as Trait>::item` or `module::<impl Trait for Type>::item`.
fn trait_in(path: &str) -> Option<&str> {
    match path.split_once("<impl ") {
        Some((_, rest)) => Some(rest.split_once(" for ")?.0),
        None => Some(path.split_once(" as ")?.1.split_once(">::")?.0),
    }
}

fn is_in_path(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == ':'
}

pub(super) fn without_paths(types: &str) -> String {
    let pieces = types.split_inclusive(|c| !is_in_path(c));
    pieces.filter_map(|piece| piece.rsplit("::").next()).collect()
}

/// The default label: `Users::by_id`, without module paths.
pub fn name_in<Owner: ?Sized>(method: &str) -> String {
    without_paths(type_name::<Owner>()) + "::" + method
}
