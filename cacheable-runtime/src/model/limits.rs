//! The cap on concurrent loads holds, and no slot or queued load is lost.

use std::collections::HashMap;

use shuttle::future::{block_on, yield_now};

use super::{Count, cache, cancel, check, race};
use crate::{Cache, Limits, ManualClock, Unavailable, cacheable};

struct Pool {
    cache: Cache,
    limits: Limits,
    slots: u64,
    running: Count,
}

type Answer<T> = Result<T, Unavailable>;

impl Pool {
    fn new(slots: u64) -> Self {
        let limits = Limits::builder().clock(ManualClock::new()).max_concurrent(slots as usize);
        Self { cache: cache(), limits: limits.build(), slots, running: Count::default() }
    }

    async fn query(&self) {
        yield_now().await;
        assert!(self.running.up() <= self.slots, "more loads ran than there are slots");
        self.running.down();
    }

    #[cacheable(limits = self.limits)]
    async fn row(&self, id: u8) -> Answer<Option<u8>> {
        self.query().await;
        Ok(Some(id))
    }

    #[cacheable(batch = row, limits = self.limits)]
    async fn rows(&self, ids: &[u8]) -> Answer<HashMap<u8, u8>> {
        self.query().await;
        Ok(ids.iter().map(|&id| (id, id)).collect())
    }

    #[cacheable(limits = self.limits)]
    async fn page(&self, id: u8) -> Answer<Option<u8>> {
        self.row(id).await
    }
}

fn read<const ID: u8>(pool: &Pool) {
    assert_eq!(block_on(pool.row(ID)), Ok(Some(ID)));
}

fn read_page<const ID: u8>(pool: &Pool) {
    assert_eq!(block_on(pool.page(ID)), Ok(Some(ID)));
}

#[test]
fn queued_loads_all_run_and_never_exceed_the_cap() {
    check(|| drop(race(Pool::new(2), &[read::<1>, read::<2>, read::<3>, read::<4>, read::<5>])));
}

#[test]
fn a_cancelled_load_passes_on_its_slot_or_its_place_in_the_queue() {
    check(|| {
        let threads: [fn(&Pool); 4] =
            [|pool| cancel(pool.row(1)), read::<2>, |pool| cancel(pool.row(3)), read::<1>];
        read::<4>(&race(Pool::new(1), &threads));
    });
}

#[test]
fn a_nested_load_does_not_wait_for_a_loader_that_is_queued_for_its_slot() {
    check(|| {
        let threads: [fn(&Pool); 4] =
            [read_page::<1>, read::<1>, |pool| cancel(pool.row(1)), read::<1>];
        race(Pool::new(1), &threads);
    });
}

#[test]
fn a_nested_load_does_not_wait_for_a_batch_that_is_queued_for_its_slot() {
    check(|| {
        let batch: fn(&Pool) = |pool| assert_eq!(block_on(pool.rows(&[1, 2])).unwrap().len(), 2);
        race(Pool::new(1), &[read_page::<1>, batch, read_page::<2>]);
    });
}
