//! `batch = ..`: one query for the missing keys, sharing everything with the method of one key.

use std::collections::HashMap;
use std::time::Duration;

use cacheable_runtime::{Cache, cacheable};

use crate::support::{Task, now, settle, without_hanging};
use crate::table::{Down, Names, Rows};

const NO_QUERY: [[u64; 0]; 0] = [];

impl Names {
    #[cacheable(batch = name)]
    fn names(&self, ids: &[u64]) -> Rows {
        self.select(ids)
    }

    #[cacheable(batch = by_id)]
    async fn by_ids(&self, ids: &[u64]) -> Result<Rows, Down> {
        self.query(ids).await
    }

    #[cacheable(batch = name)]
    fn one_by_one(&self, ids: &[u64]) -> Rows {
        ids.iter().filter_map(|&id| Some((id, self.name(id)?))).collect()
    }

    #[cacheable(batch = name, skip(fresh), bypass = fresh)]
    fn bypassable(&self, ids: &[u64], fresh: bool) -> Rows {
        self.select(ids)
    }

    /// Matches without regard to case, as some databases do.
    #[cacheable(batch = id_of)]
    fn ids_of(&self, names: &[String]) -> HashMap<String, u64> {
        let asked_for = |name: &str| names.iter().any(|asked| asked.eq_ignore_ascii_case(name));
        let rows = self.select(&[1, 2, 3, 4]).into_iter();
        rows.filter(|(_, name)| asked_for(name)).map(|(id, name)| (name.into(), id)).collect()
    }

    #[cacheable]
    async fn shared(&self, id: u64) -> Result<Option<&'static str>, String> {
        Ok(self.query(&[id]).await.map_err(|Down| "single")?.remove(&id))
    }

    #[cacheable(batch = shared)]
    async fn all_shared(&self, ids: &[u64]) -> Result<Rows, String> {
        Ok(self.query(ids).await.map_err(|Down| "batch")?)
    }
}

struct Tenant {
    cache: Cache,
    id: u64,
}

impl Tenant {
    #[cacheable(key(tenant: u64 = self.id), capacity = 10)]
    fn one(&self, id: u64) -> Option<u64> {
        Some(self.id + id)
    }

    #[cacheable(batch = one)]
    fn many(&self, ids: &[u64]) -> HashMap<u64, u64> {
        ids.iter().map(|&id| (id, self.id + id)).collect()
    }
}

fn rows(ids: &[u64]) -> Rows {
    Names::new().select(ids)
}

fn gated() -> Names {
    let names = Names::new();
    names.gate.close();
    names
}

#[test]
fn one_query_loads_only_the_missing_keys_each_once() {
    let names = Names::new();
    names.names(&[1, 8]);
    assert_eq!(names.names(&[3, 1, 2, 3, 8, 9, 1, 9]), rows(&[1, 2, 3]));
    assert_eq!(names.queries(), [vec![1, 8], vec![2, 3, 9]]);

    now(names.by_ids(&[1, 8])).unwrap();
    assert_eq!(now(names.by_ids(&[3, 1, 2, 3, 8, 9, 1, 9])), Ok(rows(&[1, 2, 3])));
    assert_eq!(names.queries(), [vec![1, 8], vec![2, 3, 9]]);
}

#[test]
fn there_is_no_query_when_all_hit_or_nothing_is_asked() {
    let names = Names::new();
    names.name_cache().put(1, Some("ada"));
    names.name_cache().put(9, None);
    assert_eq!((names.names(&[1, 9]), names.names(&[])), (rows(&[1]), rows(&[])));
    assert_eq!(names.queries(), NO_QUERY);
}

#[test]
fn values_and_markers_are_shared_both_ways_with_the_single_method() {
    let names = Names::new();
    assert_eq!([1, 8].map(|id| names.name(id)), [Some("ada"), None]);
    names.names(&[1, 2, 8, 9]);
    assert_eq!([2, 9].map(|id| names.name(id)), [Some("bob"), None]);
    assert_eq!(names.queries(), [vec![1], vec![8], vec![2, 9]]);
    let stats = names.name_cache().stats();
    assert_eq!((stats.hits, stats.null_hits, stats.misses, stats.loads), (2, 2, 4, 3));
}

#[test]
fn the_single_method_decides_when_entries_expire_or_are_invalidated() {
    let names = Names::new();
    names.names(&[1, 2, 9]);
    names.clock.advance(Duration::from_secs(30));
    names.name_cache().invalidate(2);
    names.names(&[1, 2, 9]);
    assert_eq!(names.queries(), [vec![1, 2, 9], vec![2, 9]]);
}

#[test]
fn running_loads_are_shared_both_ways() {
    let names = gated();
    let first = Task::start(names.by_id(1));
    let mut batch = Task::start(names.by_ids(&[1, 2, 9]));
    let later = [2, 9].map(|id| Task::start(names.by_id(id)));
    names.gate.release(2);
    assert!(!batch.is_done());
    assert_eq!(
        later.map(Task::finish),
        [Ok(Some("bob")), Ok(None)],
        "a batch lands before it waits"
    );
    names.gate.open();
    assert_eq!((first.finish(), batch.finish()), (Ok(Some("ada")), Ok(rows(&[1, 2]))));
    assert_eq!(names.queries(), [vec![1], vec![2, 9]]);
}

#[test]
fn overlapping_batches_in_crossing_orders_load_each_key_once() {
    let names = gated();
    let asked: [&[u64]; 3] = [&[1, 2], &[3, 2, 1], &[2, 4, 3, 1]];
    let mut batches = asked.map(|ids| Task::start(names.by_ids(ids)));
    for query in [3, 2, 1] {
        names.gate.release(query);
        settle(&mut batches);
    }
    assert_eq!(batches.map(Task::finish), asked.map(rows).map(Ok));
    assert_eq!(names.queries(), [vec![1, 2], vec![3], vec![4]]);
}

#[test]
fn crossing_batches_on_threads_neither_deadlock_nor_load_a_key_twice() {
    let mut loaded = without_hanging(|| {
        let names = &Names::new();
        std::thread::scope(|threads| {
            for seed in 0..4 {
                threads.spawn(move || {
                    let mut random = fastrand::Rng::with_seed(seed);
                    for ids in Vec::from_iter(0..5_000).chunks_mut(50) {
                        random.shuffle(ids);
                        assert_eq!(names.names(ids), rows(ids));
                    }
                });
            }
        });
        names.queries().concat()
    });
    loaded.sort();
    assert_eq!(loaded, Vec::from_iter(0..5_000));
}

#[test]
fn a_failed_batch_stores_no_nulls_and_its_waiters_try_for_themselves() {
    let names = gated();
    names.set_down(true);
    let batch = Task::start(names.by_ids(&[1, 2, 9]));
    let waiter = Task::start(names.by_id(1));
    names.set_down(false);
    names.gate.open();
    assert_eq!((batch.finish(), waiter.finish()), (Err(Down), Ok(Some("ada"))));
    assert_eq!([2, 9].map(|id| names.by_id_cache().peek(id)), [None, None]);
}

#[test]
fn an_error_that_can_be_cloned_is_shared_both_ways() {
    let names = gated();
    names.set_down(true);
    let (batch, waiter) = (Task::start(names.all_shared(&[1, 2])), Task::start(names.shared(1)));
    let (single, waiting) = (Task::start(names.shared(3)), Task::start(names.all_shared(&[3])));
    names.gate.open();
    assert_eq!((batch.finish(), waiter.finish()), (Err("batch".into()), Err("batch".into())));
    assert_eq!((single.finish(), waiting.finish()), (Err("single".into()), Err("single".into())));
}

#[test]
fn a_batch_takes_over_the_keys_of_a_cancelled_one_in_one_query() {
    let names = gated();
    let cancelled = Task::start(names.by_ids(&[1, 2, 3, 4]));
    let waiting = Task::start(names.by_ids(&[3, 2, 1]));
    drop(cancelled);
    names.gate.open();
    assert_eq!(waiting.finish(), Ok(rows(&[1, 2, 3])));
    assert_eq!(names.queries(), [vec![1, 2, 3, 4], vec![1, 2, 3]]);
}

#[test]
fn a_batch_takes_over_the_keys_of_a_stuck_one_in_one_query() {
    let names = gated();
    let _stuck = Task::start(names.by_ids(&[1, 2, 3]));
    let waiting = Task::start(names.by_ids(&[3, 2, 1]));
    names.gate.release(2);
    names.clock.advance(Duration::from_secs(10));
    assert_eq!(waiting.finish(), Ok(rows(&[1, 2, 3])));
    assert_eq!(names.queries(), [[1, 2, 3]; 2]);
}

#[test]
fn a_write_during_a_batch_keeps_only_its_own_key_from_being_stored() {
    let names = gated();
    let batch = Task::start(names.by_ids(&[1, 2, 9]));
    for id in [1, 9] {
        names.set(id, "eve");
        names.by_id_cache().invalidate(id);
    }
    names.gate.open();
    assert_eq!(batch.finish(), Ok(rows(&[1, 2])));
    assert_eq!(now(names.by_ids(&[1, 2, 9])), Ok([(1, "eve"), (2, "bob"), (9, "eve")].into()));
    assert_eq!(names.queries(), [vec![1, 2, 9], vec![1, 9]]);
}

#[test]
fn a_row_that_nobody_asked_for_keeps_the_batch_from_storing_nulls() {
    let names = Names::new();
    let found = names.ids_of(&["ada", "Bob", "zed"].map(String::from));
    assert_eq!(found, [("ada".into(), 1), ("bob".into(), 2)].into());
    let cached = ["ada", "Bob", "bob", "zed"].map(|name| names.id_of_cache().peek(name));
    assert_eq!(cached, [Some(Some(1)), None, None, None]);
}

#[test]
fn a_batch_body_may_call_the_single_method() {
    without_hanging(|| {
        let names = Names::new();
        assert_eq!(names.one_by_one(&[1, 2, 9]), rows(&[1, 2]));
        assert_eq!(names.name_cache().peek(9), Some(None));
    });
}

#[test]
fn a_bypassing_batch_neither_reads_nor_stores() {
    let names = Names::new();
    names.name_cache().put(1, Some("cached"));
    assert_eq!(names.bypassable(&[1, 2], true), rows(&[1, 2]));
    assert_eq!(names.name_cache().peek(2), None);
    assert_eq!(names.bypassable(&[1], false), [(1, "cached")].into());
}

#[test]
fn a_batch_stays_within_its_tenant() {
    let cache = Cache::new();
    let [first, second] = [100, 200].map(|id| Tenant { cache: cache.clone(), id });
    assert_eq!((first.many(&[1])[&1], second.many(&[1])[&1]), (101, 201));
    assert_eq!((first.one(1), second.one(1)), (Some(101), Some(201)));
}

#[test]
fn a_batch_larger_than_the_cache_is_answered_in_full_by_one_query() {
    let tenant = Tenant { cache: Cache::new(), id: 0 };
    assert_eq!(tenant.many(&Vec::from_iter(0..1_000)).len(), 1_000);
    let stats = tenant.one_cache().stats();
    assert_eq!((stats.loads, stats.entries), (1, 10));
}
