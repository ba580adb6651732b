//! What the cache tells its operators.

mod alerts;
#[cfg(feature = "metrics")]
mod export;
mod judge;
mod load_record;
mod stats;
mod table;
mod top;
mod watch;

pub use alerts::{Alert, AlertKind, Alerts};
#[cfg(feature = "metrics")]
pub(crate) use export::Exporter;
pub(crate) use load_record::{Ending, LoadRecord};
pub use stats::{CacheStats, Stats};
pub(crate) use stats::{Counter, Counters};
pub(crate) use watch::{Describe, Watch};
