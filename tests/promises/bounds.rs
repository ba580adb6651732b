//! Everything is bounded, and what is hot stays.

use std::sync::Arc;

use cacheable_runtime::cacheable;

use crate::repo::{ABSENT, Repo, SECOND, crowd};

impl Repo {
    #[cacheable(capacity = 1_000)]
    fn thousand(&self, id: u64) -> Option<u64> {
        self.row(id)
    }

    #[cacheable]
    fn roomy(&self, id: u64) -> Option<u64> {
        self.row(id)
    }

    #[cacheable(capacity = 100, null_capacity = 10)]
    fn small(&self, id: u64) -> Option<u64> {
        self.row(id)
    }

    #[cacheable(capacity = 0, null_capacity = 0)]
    fn no_room(&self, id: u64) -> Option<u64> {
        self.row(id)
    }

    #[cacheable(capacity = 100, weigh = |text| text.len())]
    fn weighed(&self, _id: u64, length: usize) -> Option<String> {
        Some("x".repeat(length))
    }

    /// The token's count says how many values are in memory, whatever the statistics say.
    #[cacheable(capacity = 100, ttl = "1s", skip(token))]
    fn holding(&self, _id: u64, token: &Arc<()>) -> Option<Arc<()>> {
        Some(token.clone())
    }

    #[cacheable]
    async fn endless(&self, _id: u64) -> Option<u64> {
        std::future::pending().await
    }

    #[cacheable]
    fn by_text(&self, text: &str) -> Option<usize> {
        self.queries.record();
        Some(text.len())
    }
}

#[test]
fn the_default_bounds_are_ten_thousand_values_and_as_many_markers() {
    let repo = Repo::new();
    for id in 0..10_100 {
        repo.roomy(id);
        repo.roomy(ABSENT + id);
    }
    let stats = repo.roomy_cache().stats();
    assert_eq!((stats.entries, stats.null_entries, stats.evictions), (10_000, 10_000, 200));
}

#[test]
fn the_bound_holds_after_every_call() {
    let (repo, token) = (Repo::new(), Arc::new(()));
    for id in 0..5_000 {
        repo.holding(id, &token);
        assert!(Arc::strong_count(&token) - 1 <= 100);
    }
}

#[test]
fn a_flood_of_absent_keys_evicts_no_value() {
    let (repo, mut random) = (Repo::new(), fastrand::Rng::with_seed(1));
    (0..5_000).for_each(|id| assert!(repo.roomy(id).is_some()));
    for read in 0..10_000 {
        for absent in (0..10).map(|n| ABSENT + read * 10 + n) {
            assert_eq!([(); 3].map(|()| repo.roomy(absent)), [None; 3]);
        }
        repo.roomy(random.u64(..5_000));
    }
    let stats = repo.roomy_cache().stats();
    assert_eq!((stats.hits, stats.entries, stats.null_entries), (10_000, 5_000, 10_000));
}

#[test]
fn values_and_markers_each_fill_their_own_bound() {
    let repo = Repo::new();
    for id in (ABSENT..ABSENT + 50).chain(0..500) {
        repo.small(id);
    }
    let stats = repo.small_cache().stats();
    assert_eq!((stats.entries, stats.null_entries), (100, 10));
}

#[test]
fn a_full_cache_takes_in_a_newly_hot_key() {
    let repo = Repo::new();
    (0..2_000).for_each(|read| assert!(repo.small(read % 100).is_some()));
    let read_both = |read: u64| {
        repo.small(read % 100);
        repo.queries_in(|| repo.small(777))
    };
    let misses: u64 = (0..500).map(read_both).sum();
    assert!(misses <= 10, "the hot key missed {misses} times in 500");
}

#[test]
fn a_full_cache_follows_a_working_set_that_moves() {
    let repo = Repo::new();
    let read = |first: u64| (first..first + 80).for_each(|id| assert!(repo.small(id).is_some()));
    for first in [0, 1_000, 2_000] {
        (0..20).for_each(|_| read(first));
        assert_eq!(repo.queries_in(|| read(first)), 0);
    }
}

#[test]
fn a_bound_of_zero_stores_nothing() {
    let repo = Repo::new();
    assert_eq!([1, 1, ABSENT, ABSENT].map(|id| repo.no_room(id)), [Some(1), Some(1), None, None]);
    assert_eq!(repo.queries.count(), 4);
}

#[test]
fn weigh_bounds_the_total_weight() {
    let repo = Repo::new();
    (0..50).for_each(|id| assert!(repo.weighed(id, 30).is_some()));
    assert_eq!(repo.weighed_cache().stats().entries, 3);
}

#[test]
fn a_value_heavier_than_the_bound_is_returned_but_evicts_nothing() {
    let repo = Repo::new();
    repo.weighed(1, 100);
    assert_eq!(repo.weighed(2, 101).unwrap().len(), 101);
    assert!(repo.weighed_cache().peek((1, 100)).is_some());
    assert_eq!(repo.weighed_cache().peek((2, 101)), None);
}

#[test]
fn weightless_values_are_bounded_too() {
    let repo = Repo::new();
    (0..500).for_each(|id| assert!(repo.weighed(id, 0).is_some()));
    assert_eq!(repo.weighed_cache().stats().entries, 100);
}

#[test]
fn the_next_miss_frees_expired_values_before_it_evicts_live_ones() {
    let (repo, old, new) = (Repo::new(), Arc::new(()), Arc::new(()));
    (0..500).for_each(|id| drop(repo.holding(id % 50, &old)));
    repo.clock.advance(SECOND / 2);
    (50..100).for_each(|id| drop(repo.holding(id, &new)));
    repo.clock.advance(SECOND / 2);
    repo.holding(100, &new);
    assert_eq!((Arc::strong_count(&old) - 1, Arc::strong_count(&new) - 1), (0, 51));
}

#[test]
fn a_key_over_sixteen_kibibytes_is_answered_and_counted_but_not_kept() {
    let repo = Repo::new();
    let (large, too_large) = ("x".repeat(16_000), "x".repeat(16 * 1024 + 1));
    for text in [&large, &large, &too_large, &too_large] {
        assert_eq!(repo.by_text(text), Some(text.len()));
    }
    let stats = repo.by_text_cache().stats();
    assert_eq!((repo.queries.count(), stats.oversized_keys, stats.entries), (3, 2, 1));
    repo.by_text_cache().put(&too_large, Some(0));
    assert_eq!(repo.by_text_cache().peek(&too_large), None);
}

#[test]
fn memory_stops_growing_under_any_stream_of_keys() {
    let repo = Repo::new();
    let churn = |ids: std::ops::Range<u64>| {
        for id in ids {
            repo.small(id);
            repo.small(ABSENT + id);
            repo.small_cache().invalidate(id + id % 2 * 50_000);
        }
    };
    churn(0..2_000);
    let kept = allocation_counter::measure(|| churn(2_000..22_000)).bytes_current;
    assert!(kept < 4_096, "{kept} more bytes are held");
}

#[test]
fn cancelled_calls_leave_nothing_behind() {
    let repo = Repo::new();
    let abandon = |id| drop(crowd(3, || repo.endless(id)));
    (0..100).for_each(abandon);
    let kept = allocation_counter::measure(|| (100..5_000).for_each(abandon)).bytes_current;
    assert!(kept < 4_096, "{kept} more bytes are held");
}

#[test]
fn a_new_working_set_takes_over_from_once_hot_keys_within_three_loads_a_key() {
    for (old_passes, size) in [(10, 900), (2, 900), (10, 500), (10, 990)] {
        let repo = Repo::new();
        let pass = |ids: std::ops::Range<u64>| ids.for_each(|id| _ = repo.thousand(id));
        (0..old_passes).for_each(|_| pass(0..1_000));
        let loads = repo.queries_in(|| (0..20).for_each(|_| pass(5_000..5_000 + size)));
        assert!(loads <= 3 * size, "{loads} loads of {size} keys");
    }
}
