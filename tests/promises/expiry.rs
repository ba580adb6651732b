//! Nothing is served late: `ttl`, `null_ttl` and `jitter`.

use std::time::Duration;

use cacheable_runtime::cacheable;

use crate::repo::{ABSENT, Repo, SECOND};
use crate::support::{Task, now};

const INSTANT: Duration = Duration::from_nanos(1);

impl Repo {
    #[cacheable(ttl = "1h 30m", null_ttl = "250ms")]
    fn literal(&self, id: u64) -> Option<u64> {
        self.row(id)
    }

    #[cacheable(ttl = 5 * SECOND)]
    fn brief(&self, id: u64) -> Option<u64> {
        self.row(id)
    }

    #[cacheable(ttl = "never")]
    fn lasting(&self, id: u64) -> Option<u64> {
        self.row(id)
    }

    #[cacheable(ttl = Duration::MAX, jitter = Duration::MAX)]
    fn overflowing(&self, id: u64) -> Option<u64> {
        self.row(id)
    }

    #[cacheable(ttl = |seconds| Duration::from_secs(*seconds))]
    fn by_value(&self, seconds: u64) -> Option<u64> {
        self.row(seconds).map(|_| seconds)
    }

    #[cacheable(null_ttl = "0s", jitter = "5s")]
    fn without_markers(&self, id: u64) -> Option<u64> {
        self.row(id)
    }

    #[cacheable(null_ttl = "2s")]
    fn list(&self, id: u64) -> Vec<u64> {
        self.row(id).into_iter().collect()
    }

    #[cacheable(ttl = "10s", null_ttl = "10s", jitter = "4s")]
    fn jittered(&self, id: u64) -> Option<u64> {
        self.row(id)
    }
}

/// Checks that an answer is served for exactly `life`, and that hits do not prolong it.
#[track_caller]
fn assert_lives<R>(life: Duration, call: impl Fn(&Repo) -> R) {
    let repo = Repo::new();
    let waits = [SECOND, life / 2, life / 2 - INSTANT, INSTANT];
    let queries = waits.map(|wait| {
        repo.clock.advance(wait);
        repo.queries_in(|| call(&repo))
    });
    assert_eq!(queries, [1, 0, 0, 1]);
}

#[test]
fn by_default_a_value_lives_five_minutes_and_a_marker_thirty_seconds() {
    assert_lives(300 * SECOND, |repo| repo.blocking(1));
    assert_lives(30 * SECOND, |repo| repo.blocking(ABSENT));
}

#[test]
fn ttl_and_null_ttl_set_each_life() {
    assert_lives(5_400 * SECOND, |repo| repo.literal(1));
    assert_lives(SECOND / 4, |repo| repo.literal(ABSENT));
}

#[test]
fn a_short_ttl_shortens_the_default_null_ttl() {
    assert_lives(5 * SECOND, |repo| repo.brief(1));
    assert_lives(5 * SECOND, |repo| repo.brief(ABSENT));
}

#[test]
fn an_empty_vec_is_a_null() {
    assert_lives(300 * SECOND, |repo| repo.list(1));
    assert_lives(2 * SECOND, |repo| repo.list(ABSENT));
}

#[test]
fn a_closure_gives_each_value_its_own_life() {
    assert_lives(2 * SECOND, |repo| repo.by_value(2));
    assert_lives(900 * SECOND, |repo| repo.by_value(900));
    assert_lives(30 * SECOND, |repo| repo.by_value(ABSENT));
    let repo = Repo::new();
    assert_eq!(repo.queries_in(|| [repo.by_value(0), repo.by_value(0)]), 2);
}

#[test]
fn never_applies_to_values_but_not_to_markers() {
    assert_lives(30 * SECOND, |repo| repo.lasting(ABSENT));
    let repo = Repo::new();
    let read = || [repo.lasting(1), repo.overflowing(1)];
    read();
    repo.clock.advance(Duration::MAX);
    assert_eq!(repo.queries_in(read), 0);
}

#[test]
fn a_null_ttl_of_zero_stores_no_marker_even_with_jitter() {
    let repo = Repo::new();
    assert_eq!(repo.queries_in(|| [ABSENT; 3].map(|id| repo.without_markers(id))), 3);
}

#[test]
fn jitter_spreads_values_and_markers_evenly_past_their_ttl() {
    let repo = Repo::new();
    for id in 0..4_000 {
        repo.jittered(id);
        repo.jittered(ABSENT + id);
    }
    let left_after = |wait| {
        repo.clock.advance(wait);
        let stats = repo.jittered_cache().stats();
        [stats.entries, stats.null_entries]
    };
    assert_eq!(left_after(10 * SECOND - INSTANT), [4_000; 2]);
    left_after(INSTANT);
    for expected in [3_000, 2_000, 1_000] {
        // Nine standard deviations or more.
        assert!(left_after(SECOND).iter().all(|left| left.abs_diff(expected) < 300));
    }
    assert_eq!(left_after(SECOND), [0; 2]);
}

#[test]
fn a_life_starts_when_the_load_ends() {
    let repo = Repo::gated();
    let slow = Task::start(repo.by_id(1));
    repo.clock.advance(400 * SECOND);
    repo.gate.open();
    assert_eq!(slow.finish(), Ok(Some(1)));
    assert_eq!(repo.queries_in(|| now(repo.by_id(1))), 0);
}
