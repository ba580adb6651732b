//! A cached method at work: its hit, its one miss path and its one write path.

mod audit;
mod context;
mod given;
mod hit;
mod key;
mod method;
pub(crate) mod miss;
mod nested;
mod options;
mod schema;
mod scope;
mod sweep;
mod switches;
pub(crate) mod write;

pub(crate) use audit::Auditor;
pub use audit::Compare;
pub(crate) use context::Context;
pub(crate) use hit::Answered;
pub(crate) use key::AnyKey;
pub(crate) use method::{AnyMethod, Core, Method};
pub use options::{DescribeKey, Options, Scoping, Setup, size};
pub(crate) use scope::{BoundKeys, Scope};
