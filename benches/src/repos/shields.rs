//! Each library in its documented set-up for shielding a database that can be slow or fail: loads
//! of one key are merged, absent rows are remembered, and errors are not.

use cacheable_runtime::{Cache, cacheable};
use cached::Cached;
use cached::macros::cached;

use super::TTL;
use crate::harness::origin::{Answer, Outage};
use crate::report::Who;

pub type Query<'a> = &'a dyn Fn() -> Answer;

pub trait Shield: Send + Sync {
    fn get(&self, id: u64, query: Query) -> Answer;
    fn invalidate(&self, id: u64);
}

/// An empty cache with room for 10,000 rows. `cached`'s is a static, so use one at a time.
pub fn shield(who: Who) -> Box<dyn Shield> {
    match who {
        Who::Ours => Box::<Ours>::default(),
        Who::Cached => {
            THROUGH_CACHED.write().cache_reset();
            Box::new(Static)
        }
        Who::QuickCache => Box::new(quick_cache::sync::Cache::new(10_000)),
        Who::Moka => {
            Box::new(moka::sync::Cache::builder().max_capacity(10_000).time_to_live(TTL).build())
        }
        Who::Other(name) => unreachable!("{name} has no such set-up"),
    }
}

#[derive(Default)]
pub struct Ours {
    cache: Cache,
}

impl Ours {
    #[cacheable(ttl = "5m", null_ttl = "30s", skip(query))]
    fn by_id(&self, id: u64, query: &dyn Fn() -> Answer) -> Answer {
        query()
    }

    /// The same, with an error that waiters can be given a clone of.
    #[cacheable(ttl = "5m", null_ttl = "30s", skip(query))]
    pub fn sharing_errors(&self, id: u64, query: &dyn Fn() -> Answer) -> Result<Option<u64>, ()> {
        query().map_err(drop)
    }
}

impl Shield for Ours {
    fn get(&self, id: u64, query: Query) -> Answer {
        self.by_id(id, query)
    }

    fn invalidate(&self, id: u64) {
        self.by_id_cache().invalidate(id);
    }
}

// Its manual advises up to four lock buckets for each concurrent caller.
#[cached(max_size = 10_000, ttl_secs = 300, sync_writes = "by_key", sync_writes_buckets = 256)]
fn through_cached(
    _id: u64,
    #[cached_skip] query: &dyn Fn() -> Answer,
) -> Result<Option<u64>, Outage> {
    query()
}

struct Static;

impl Shield for Static {
    fn get(&self, id: u64, query: Query) -> Answer {
        through_cached(id, query)
    }

    fn invalidate(&self, id: u64) {
        THROUGH_CACHED.write().cache_delete(&id);
    }
}

/// Nothing lives long enough in these cases to need a deadline.
impl Shield for quick_cache::sync::Cache<u64, Option<u64>> {
    fn get(&self, id: u64, query: Query) -> Answer {
        self.get_or_insert_with(&id, query)
    }

    fn invalidate(&self, id: u64) {
        self.remove(&id);
    }
}

impl Shield for moka::sync::Cache<u64, Option<u64>> {
    fn get(&self, id: u64, query: Query) -> Answer {
        self.try_get_with(id, query).map_err(|_| Outage)
    }

    fn invalidate(&self, id: u64) {
        self.invalidate(&id);
    }
}
