//! A slow database that counts what reaches it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use cacheable_runtime::Unavailable;

/// Like most database errors, it cannot be cloned.
#[derive(Debug)]
pub struct Outage;

impl From<Unavailable> for Outage {
    fn from(_: Unavailable) -> Self {
        Self
    }
}

pub type Answer = Result<Option<u64>, Outage>;

#[derive(Default)]
pub struct Origin {
    is_down: AtomicBool,
    calls: AtomicU64,
    running: AtomicU64,
    peak: AtomicU64,
}

impl Origin {
    pub const DELAY: Duration = Duration::from_millis(20);

    pub fn query(&self, id: u64) -> Answer {
        self.begin();
        thread::sleep(Self::DELAY);
        self.end(id)
    }

    pub async fn query_async(&self, id: u64) -> Answer {
        self.begin();
        tokio::time::sleep(Self::DELAY).await;
        self.end(id)
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }

    /// The queries begun since this was last asked.
    pub fn take_calls(&self) -> f64 {
        self.calls.swap(0, SeqCst) as f64
    }

    /// The most queries that ran at once since this was last asked.
    pub fn take_peak(&self) -> f64 {
        self.peak.swap(0, SeqCst) as f64
    }

    fn begin(&self) {
        self.calls.fetch_add(1, SeqCst);
        self.peak.fetch_max(self.running.fetch_add(1, SeqCst) + 1, SeqCst);
    }

    fn end(&self, id: u64) -> Answer {
        self.running.fetch_sub(1, SeqCst);
        if self.is_down.load(SeqCst) { Err(Outage) } else { Ok(Some(id)) }
    }
}
