//! What the cache tells its operators.

mod alerts;
mod stats;
mod top;
mod watch;

pub use alerts::{Alert, AlertKind, Alerts};
pub use stats::{CacheStats, Stats};
pub(crate) use stats::{Counter, Counters};
pub(crate) use watch::{Describe, Watch};
