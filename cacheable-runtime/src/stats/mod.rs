//! What the cache tells its operators.

mod alerts;
mod counters;
mod detector;
mod display;
#[cfg(feature = "metrics")]
mod export;
mod load_record;
mod meter;
mod top;
mod watch;

pub use alerts::{Alert, AlertKind, Alerts};
pub use counters::{CacheStats, Stats};
pub(crate) use counters::{Counter, Counters};
pub(crate) use load_record::{Ending, LoadRecord};
pub(crate) use meter::Meter;
pub(crate) use watch::Describe;
