//! One query under each set of options that the scenarios compare.

use std::error::Error;
use std::time::Duration;

use cacheable_runtime::{Cache, Guard, Limits, ManualClock, cacheable};

use crate::database::{Database, ROWS};

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Any of the lookups below.
pub type Lookup = fn(&Users, i64) -> Result<Option<String>>;

pub struct Users {
    pub db: Database,
    /// Lets minutes pass in an instant.
    pub clock: ManualClock,
    cache: Cache,
    limits: Limits,
}

impl Users {
    pub fn new() -> Result<Self> {
        let clock = ManualClock::new();
        let limits = Limits::builder().breaker(5, Duration::from_secs(5));
        Ok(Self {
            db: Database::open()?,
            cache: Cache::builder().clock(clock.clone()).build(),
            limits: limits.clock(clock.clone()).build(),
            clock,
        })
    }

    pub fn uncached(&self, id: i64) -> Result<Option<String>> {
        Ok(self.db.name(id)?)
    }

    /// What a map with expiry does: no null markers, no lock, no jitter.
    #[cacheable(ttl = "1m", null_ttl = "0s", lock = false)]
    pub fn ttl_only(&self, id: i64) -> Result<Option<String>> {
        self.uncached(id)
    }

    #[cacheable(ttl = "1m", null_ttl = "30s", jitter = "30s", lock = true)]
    pub fn shielded(&self, id: i64) -> Result<Option<String>> {
        self.uncached(id)
    }

    #[cacheable(ttl = "1m", stale = "10m", limits = self.limits)]
    pub fn resilient(&self, id: i64) -> Result<Option<String>> {
        self.uncached(id)
    }

    /// Tells `shielded` which ids exist.
    pub fn build_guard(&self) -> Result<()> {
        let guard = Guard::bloom(ROWS as usize, 0.001, Duration::from_secs(3600));
        let mut loader = self.shielded_cache().load_guard(guard);
        self.db.for_each_id(|id| loader.add(id))?;
        loader.finish()?;
        Ok(())
    }
}
