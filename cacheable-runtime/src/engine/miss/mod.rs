//! What happens on a miss. `rounds` has the path, and `query` its ending.
//!
//! Whatever has to wait is async code, which sync callers drive by parking their thread.

mod background;
mod claim;
mod deadlock;
mod errors;
mod follower;
mod nesting;
mod query;
mod request;
mod rounds;
mod single;
mod ticket;
mod workers;

pub(crate) use background::{Erased, Plan};
pub(super) use claim::{Claim, InFlight, Need};
pub use errors::{ErrorSharing, Loaded};
pub(crate) use request::{Keys, Request};
pub(crate) use rounds::{Miss, Step};
pub(crate) use single::{Load, Reply, Single};
pub(crate) use workers::{Executor, Workers};
