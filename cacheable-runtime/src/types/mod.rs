//! What a cached method may take and return.

mod answer;
pub mod key;

pub use answer::{Answer, Value};
pub use key::Key;
