//! What a cached method may take and return.

mod answer;
mod item;
pub mod key;

pub use answer::{Answer, Nullable, Value};
pub use item::AnyItem;
pub(crate) use item::{AnyValue, ValueRef, copy_of, erase, erase_ref, restore, restore_ref};
pub use key::Key;
