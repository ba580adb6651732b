//! Checks hits against the body.
//!
//! With an audit, the store shows every entry to the hit path as expired, so that path has nothing
//! to test. `hit` finds the entry again and samples it, a miss's last round runs the body, and
//! `suspects` decides whether a write explains a difference.

mod budget;
mod hit;
mod suspects;

pub(super) use budget::Budget;
pub use hit::Compare;
pub(super) use hit::Hit;
pub(crate) use suspects::{Auditor, Intent};
