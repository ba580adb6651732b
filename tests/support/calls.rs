use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Counts how often a body ran. Clones share the count.
#[derive(Clone, Debug, Default)]
pub struct Calls(Arc<AtomicU64>);

impl Calls {
    /// Counts one call and returns its number, starting at 1.
    pub fn record(&self) -> u64 {
        self.0.fetch_add(1, SeqCst) + 1
    }

    pub fn count(&self) -> u64 {
        self.0.load(SeqCst)
    }
}
