use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::Duration;

use cacheable_runtime::{Guard, cacheable};

use crate::service::{ABSENT, FAILING, INVALID, PANICKING, Service};
use crate::support::{Task, now};

impl Service {
    #[cacheable(name = "two\nlines", bypass = id == 0)]
    fn renamed(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

fn after_mixed_calls() -> Service {
    let service = Service::new();
    for id in [1, 1, 1, 1, ABSENT, ABSENT, INVALID, INVALID, FAILING] {
        let _ = now(service.by_id(id));
    }
    service.by_id_cache().load_guard(Guard::exact(Duration::MAX)).finish().unwrap();
    assert_eq!(now(service.by_id(2)), Ok(None));
    service
}

#[test]
fn each_call_is_counted_once_by_the_layer_that_answered_it() {
    let stats = after_mixed_calls().by_id_cache().stats();
    assert_eq!((stats.hits, stats.null_hits, stats.misses), (3, 1, 3));
    assert_eq!((stats.validate_rejections, stats.guard_rejections), (2, 1));
    assert_eq!((stats.loads, stats.load_errors, stats.null_misses), (3, 1, 1));
    assert_eq!((stats.entries, stats.null_entries), (1, 1));
    assert_eq!((stats.calls(), stats.absent(), stats.hit_ratio()), (10, 5, Some(0.4)));
    assert_eq!(stats.mean_load_time(), Some(Duration::from_millis(20)));
}

#[test]
fn the_table_has_one_aligned_line_for_each_method() {
    let service = after_mixed_calls();
    service.renamed_cache();
    let table = "\
method          calls  hit %  null hits  invalid  guarded  misses  loads  failed  refused  stale  mean load  entries
Service::by_id     10   40.0          1        2        1       3      3       1        0      0     20.0ms        1
two lines           0      -          0        0        0       0      0       0        0      0          -        0";
    assert_eq!(service.cache.stats().to_string(), table);
    assert_eq!(service.cache.stats().get("Service::by_id"), Some(&service.by_id_cache().stats()));
}

#[test]
fn waiters_count_as_coalesced_misses() {
    let service = Service::new();
    service.gate.close();
    let calls = [1; 4].map(|id| Task::start(service.by_id(id)));
    service.gate.open();
    assert_eq!(calls.map(Task::finish), [Ok(Some(1)); 4]);
    let stats = service.by_id_cache().stats();
    assert_eq!((stats.misses, stats.coalesced, stats.loads), (4, 3, 1));
}

#[test]
fn a_panic_is_a_load_error_and_a_cancellation_is_not() {
    let service = Service::new();
    catch_unwind(AssertUnwindSafe(|| now(service.by_id(PANICKING)))).unwrap_err();
    service.gate.close();
    drop(Task::start(service.by_id(1)));
    let stats = service.by_id_cache().stats();
    assert_eq!((stats.loads, stats.load_errors), (2, 1));
}

#[test]
fn evictions_expirations_and_invalidations_are_told_apart() {
    let service = Service::new();
    let handle = service.by_id_cache();
    (1..=5).for_each(|id| drop(handle.put(id, Some(id))));
    handle.invalidate(5);
    service.clock.advance(Duration::from_secs(300));
    let stats = handle.stats();
    assert_eq!((stats.evictions, stats.expirations, stats.entries), (2, 2, 0));
}

#[test]
fn peeking_counts_nothing() {
    let service = Service::new();
    service.renamed_cache().peek(1);
    assert_eq!(service.renamed_cache().stats(), Default::default());
}

#[test]
fn a_bypassed_call_counts_only_as_that() {
    let service = Service::new();
    service.renamed(0);
    let stats = service.renamed_cache().stats();
    assert_eq!((stats.bypassed, stats.calls(), stats.loads), (1, 0, 0));
}

#[test]
fn counts_outlive_their_threads_and_a_clear() {
    let service = Service::new();
    service.renamed(1);
    for _ in 0..5 {
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..500).for_each(|_| assert_eq!(service.renamed(1), Some(1))));
            }
        });
    }
    service.cache.clear();
    assert_eq!(service.renamed_cache().stats().hits, 10_000);
}
