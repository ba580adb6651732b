//! Batches that overlap each other and single calls.

use std::collections::HashMap;

use shuttle::future::{block_on, yield_now};

use super::{Count, cache, cancel, check, race};
use crate::{Cache, cacheable};

struct Rows {
    cache: Cache,
    loads: [Count; 3],
}

impl Rows {
    fn new() -> Self {
        Self { cache: cache(), loads: Default::default() }
    }

    #[cacheable]
    async fn one(&self, id: usize) -> Option<usize> {
        yield_now().await;
        self.loads[id].up();
        Some(id)
    }

    #[cacheable(batch = one)]
    async fn many(&self, ids: &[usize]) -> HashMap<usize, usize> {
        yield_now().await;
        for &id in ids {
            self.loads[id].up();
        }
        ids.iter().map(|&id| (id, id)).collect()
    }

    #[cacheable(batch = one)]
    fn failing(&self, _ids: &[usize]) -> Result<HashMap<usize, usize>, ()> {
        Err(())
    }

    fn expect(&self, ids: &[usize]) {
        assert_eq!(block_on(self.many(ids)), ids.iter().map(|&id| (id, id)).collect());
    }
}

/// Races two crossing batches and a single call with `other`.
fn check_each_key_loads_once(other: fn(&Rows)) {
    check(move || {
        let threads: [fn(&Rows); 4] = [
            other,
            |rows| rows.expect(&[0, 1, 2]),
            |rows| rows.expect(&[2, 1, 0]),
            |rows| assert_eq!(block_on(rows.one(1)), Some(1)),
        ];
        assert_eq!(race(Rows::new(), &threads).loads.each_ref().map(Count::get), [1; 3]);
    });
}

#[test]
fn crossing_batches_load_each_key_once() {
    check_each_key_loads_once(|rows| rows.expect(&[1, 2, 0]));
}

#[test]
fn a_cancelled_batch_hands_over_its_keys() {
    check_each_key_loads_once(|rows| cancel(rows.many(&[1, 0, 2])));
}

#[test]
fn a_failed_batch_hands_over_its_keys_and_marks_none_absent() {
    check_each_key_loads_once(|rows| drop(rows.failing(&[1, 0, 2])));
}
