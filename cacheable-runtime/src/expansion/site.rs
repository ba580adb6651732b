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

pub(super) fn without_paths(types: &str) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let pieces = types.split_inclusive(|c| !is_in_path(c));
    pieces.filter_map(|piece| piece.rsplit("::").next()).collect()
}

/// The default label: `Users::by_id`, without module paths.
pub fn name_in<Owner: ?Sized>(method: &str) -> String {
    format!("{}::{method}", without_paths(type_name::<Owner>()))
}
