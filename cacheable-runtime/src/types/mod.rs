//! What a cached method may take and return.

mod answer;
pub(crate) mod float;
mod item;
pub mod key;
mod layout;

pub use answer::{Answer, Value};
pub use item::{AnyItem, ValueSlot};
pub(crate) use item::{AnyValue, ValueRef, copy_of, restore, restore_ref};
pub use key::Key;
pub use layout::{Layout, List, Optional, Whole};

/// A whole key has the parts `B` that are bound when a handle is made, and the parts `K` that
/// callers pass.
pub(crate) type Stored<B, K> = <(B, K) as key::Storable>::Stored;
pub(crate) type View<'a, B, K> = <(B, K) as Key>::View<'a>;
