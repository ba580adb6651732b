//! What tells one method's entries from another's, and what they are called.

use std::any::type_name;
use std::marker::PhantomData;

use super::probe::{Otherwise, Probe};
use crate::handle::Handle;

/// Stands for one expansion of the attribute.
pub struct Location<const AT: u64>;

/// The FNV-1a hash of where an expansion is, starting from the macro's hash of what it is.
pub const fn location(module: &str, line: u32, column: u32, fingerprint: u64) -> u64 {
    let mut hash = fingerprint ^ ((line as u64) << 32 | column as u64);
    let mut bytes = module.as_bytes();
    while let [byte, rest @ ..] = bytes {
        (hash, bytes) = ((hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3), rest);
    }
    hash
}

/// Gives a free function and its handle a type of their own, which neither has to name: a location
/// has one impl, so the compiler infers `Site`.
pub trait Declares<Site> {
    const DECLARED: Site;
}

#[inline(always)]
pub fn declared_at<const AT: u64, Site>() -> Site
where
    Location<AT>: Declares<Site>,
{
    Location::<AT>::DECLARED
}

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

/// Puts a location in a signature, as `impl Origin<AT>`. Every type has every origin, so an impl's
/// signature matches its trait's, and yet `compare_origin` infers the one that is written.
pub trait Origin<const AT: u64> {}

impl<T, const AT: u64> Origin<AT> for T {}

pub fn compare_origin<const OWN: u64, const AT: u64>(
    _: impl Origin<AT>,
) -> Probe<(Location<OWN>, Location<AT>)> {
    Probe::NEW
}

impl<const AT: u64> Probe<(Location<AT>, Location<AT>)> {
    pub fn require_own<Method>(&self) {}
}

impl<T> Otherwise<T> {
    pub fn require_own<Method: IsNotShadowed>(&self) {}
}

#[diagnostic::on_unimplemented(
    message = "an inherent cached method of this name hides the handle of this method's trait",
    label = "would share that method's entries",
    note = "name the trait with `#[cacheable(handle = TheTrait)]`, giving its parameters"
)]
pub trait IsNotShadowed {}

/// Shortens the names of types for a label.
pub(super) fn without_paths(types: &str) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let pieces = types.split_inclusive(|c| !is_in_path(c));
    pieces.filter_map(|piece| piece.rsplit("::").next()).collect()
}

/// The default label: `Users::by_id`, without module paths.
pub fn name_in<Owner: ?Sized>(method: &str) -> String {
    without_paths(type_name::<Owner>()) + "::" + method
}
