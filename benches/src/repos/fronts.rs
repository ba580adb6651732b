//! An async database behind each library's single-flight, or behind no cache at all.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use cacheable_runtime::{Cache, cacheable};
use cached::macros::cached;
use tokio::time::sleep;

use super::TTL;
use crate::harness::origin::{Answer, Outage};
use crate::report::Who;

/// What the nth query does, counting from 0.
pub type Script = fn(u64) -> Step;

#[derive(Clone, Copy)]
pub enum Step {
    /// All times are in milliseconds.
    Takes(u64),
    FailsAfter(u64),
    /// Takes this long, and then reads the row with the neighbouring id.
    ReadsNeighbour(u64),
}

pub struct Front {
    who: Who,
    /// Keeps the keys of two fronts apart in `cached`'s static.
    serial: u64,
    script: Script,
    queries: AtomicU64,
    pub cache: Cache,
    quick: quick_cache::sync::Cache<u64, Option<u64>>,
    moka: moka::future::Cache<u64, Option<u64>>,
}

impl Front {
    pub fn new(who: Who, script: Script) -> Self {
        static FRONTS: AtomicU64 = AtomicU64::new(0);
        Self {
            who,
            serial: FRONTS.fetch_add(1, SeqCst),
            script,
            queries: AtomicU64::new(0),
            cache: if who == Who::Ours { Cache::new() } else { Cache::disabled() },
            quick: quick_cache::sync::Cache::new(10_000),
            moka: moka::future::Cache::builder().max_capacity(10_000).time_to_live(TTL).build(),
        }
    }

    pub fn queries(&self) -> u64 {
        self.queries.load(SeqCst)
    }

    pub async fn query(&self, id: u64) -> Answer {
        let step = (self.script)(self.queries.fetch_add(1, SeqCst));
        let (Step::Takes(millis) | Step::FailsAfter(millis) | Step::ReadsNeighbour(millis)) = step;
        sleep(Duration::from_millis(millis)).await;
        match step {
            Step::Takes(_) => Ok(Some(id)),
            Step::FailsAfter(_) => Err(Outage),
            Step::ReadsNeighbour(_) => Box::pin(self.get(id ^ 1)).await,
        }
    }

    pub async fn get(&self, id: u64) -> Answer {
        match self.who {
            Who::Cached => through_cached(self.serial, id, self).await,
            Who::QuickCache => self.quick.get_or_insert_async(&id, self.query(id)).await,
            Who::Moka => self.moka.try_get_with(id, self.query(id)).await.map_err(|_| Outage),
            Who::Ours | Who::Other(_) => self.by_id(id).await,
        }
    }

    #[cacheable]
    pub async fn by_id(&self, id: u64) -> Answer {
        self.query(id).await
    }
}

#[cached(max_size = 10_000, ttl_secs = 300, sync_writes = "by_key", sync_writes_buckets = 4096)]
async fn through_cached(
    _serial: u64,
    id: u64,
    #[cached_skip] front: &Front,
) -> Result<Option<u64>, Outage> {
    front.query(id).await
}
