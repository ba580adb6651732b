use std::time::Duration;

use cacheable_runtime::cacheable;

use crate::support::Task;
use crate::table::Table;

impl Table {
    #[cacheable(ttl = "100s", jitter = "100s", capacity = 1_000)]
    fn jittered(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

#[test]
fn preloaded_rows_are_hits_for_their_own_tenant() {
    let table = Table::with([]);
    let mut preload = table.by_id_cache().preload();
    (1..=3).for_each(|id| preload.add(id, Some(id)));
    assert_eq!(preload.finish(), 3);
    assert_eq!((table.by_id(2), table.queries.count()), (Some(2), 0));
    assert_eq!(table.of_tenant(1).by_id(2), None);
}

#[test]
fn a_preload_does_not_undo_the_writes_that_overtook_it() {
    let table = Table::with([]);
    let handle = table.by_id_cache();
    let mut preload = handle.preload();
    handle.invalidate(1);
    handle.put(2, Some(20));
    table.insert(3);
    (1..=4).for_each(|id| preload.add(id, Some(0)));
    assert_eq!(preload.finish(), 1);
    assert_eq!([1, 2, 3, 4].map(|id| handle.peek(id)), [None, Some(Some(20)), None, Some(Some(0))]);
}

#[test]
fn a_preload_stores_nothing_after_a_clear() {
    let table = Table::with([]);
    let mut preload = table.by_id_cache().preload();
    table.cache.clear();
    preload.add(1, Some(0));
    assert_eq!((preload.finish(), table.by_id(1)), (0, None));
}

#[test]
fn a_preload_skips_a_key_whose_write_was_in_doubt_when_it_began() {
    let table = Table::with([]);
    drop(Task::start(table.insert_slowly(1)));
    let mut preload = table.by_id_cache().preload();
    table.insert_unannounced(1);
    table.clock.advance(Duration::from_secs(60));
    preload.add(1, None);
    assert_eq!((preload.finish(), table.by_id(1)), (0, Some(1)));
}

#[test]
fn a_preload_that_loses_track_of_writes_stores_no_more() {
    let handle = Table::with([]).by_id_cache();
    let mut preload = handle.preload();
    (0..70_000).for_each(|id| drop(handle.invalidate(id)));
    [0, 69_999].into_iter().for_each(|id| preload.add(id, Some(0)));
    assert_eq!(preload.finish(), 0);
}

#[test]
fn preloaded_rows_get_jitter_and_keep_to_the_capacity() {
    let table = Table::with([]);
    let handle = table.jittered_cache();
    let mut preload = handle.preload();
    (0..2_000).for_each(|id| preload.add(id, Some(id)));
    let left_after = |seconds| {
        table.clock.advance(Duration::from_secs(seconds));
        handle.stats().entries
    };
    assert_eq!(left_after(99), 1_000);
    assert!((350..650).contains(&left_after(51)));
    assert_eq!(left_after(51), 0);
    assert_eq!((table.jittered(1_999), handle.stats().loads), (Some(1_999), 1));
}
