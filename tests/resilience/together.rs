//! Every option at once.

use std::time::Duration;

use cacheable_runtime::Unavailable::{BreakerOpen, Denied, TimedOut};
use cacheable_runtime::{Guard, cacheable};

use crate::database::{ABSENT, Db, Row, Rows, State, refused, run_jobs};
use crate::support::{Task, now};

const HOUR: Duration = Duration::from_secs(3600);

impl Db {
    #[cacheable(
        ttl = "60s", refresh = "20s", stale = "1h", timeout = "2s",
        limits = self.limits, skip(who), caller = who, validate = id > 0,
    )]
    async fn shielded(&self, who: &str, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(batch = shielded, limits = self.limits, skip(who), caller = who)]
    async fn many_shielded(&self, who: &str, ids: &[u64]) -> Rows {
        self.query_many(ids).await
    }

    #[cacheable(ttl = "never", refresh = "20s")]
    async fn eternal(&self, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(batch = eternal)]
    async fn many_eternal(&self, ids: &[u64]) -> Rows {
        self.query_many(ids).await
    }

    #[cacheable(limits = self.limits, fallback = |_| None)]
    async fn or_nothing(&self, id: u64) -> Option<u64> {
        self.query(id).await.unwrap()
    }
}

/// Keys 1 to 100 are cached at version 1.
fn warm() -> Db {
    let db = Db::limited(|limits| limits.max_concurrent(4).breaker(3, Duration::from_secs(5)));
    (1..=100).for_each(|id| drop(db.shielded_cache().put(id, Some(1))));
    db
}

#[tokio::test]
async fn through_an_outage_every_warm_key_is_answered_and_the_origin_sees_only_probes() {
    let db = warm();
    let a_second_of_calls = async || {
        db.advance(1);
        let answers: Vec<_> = (1..=100).map(|id| now(db.shielded("ada", id))).collect();
        run_jobs().await;
        answers
    };
    db.set(State::Down);
    for _ in 0..120 {
        assert_eq!(a_second_of_calls().await, [Ok(Some(1)); 100]);
    }
    assert!((4..=3 + 100 / 5).contains(&db.queries()), "{} queries", db.queries());

    db.set(State::Version(2));
    for _ in 0..20 {
        a_second_of_calls().await;
    }
    assert_eq!(a_second_of_calls().await, [Ok(Some(2)); 100]);
}

#[tokio::test]
async fn refreshes_keep_to_the_cap() {
    let db = warm();
    db.advance(20);
    db.gate.close();
    (1..=100).for_each(|id| assert_eq!(now(db.shielded("ada", id)), Ok(Some(1))));
    run_jobs().await;
    assert_eq!(db.queries(), 4);
}

#[tokio::test]
async fn a_refresh_that_times_out_keeps_the_value() {
    let db = warm();
    db.advance(20);
    db.gate.close();
    now(db.shielded("ada", 1)).unwrap();
    run_jobs().await;
    db.advance(2);
    run_jobs().await;
    let stats = db.shielded_cache().stats();
    assert_eq!((stats.timeouts, stats.refresh_failures), (1, 1));
    assert_eq!(now(db.shielded("ada", 1)), Ok(Some(1)));
}

#[test]
fn timeouts_fall_back_on_stale_values_and_open_the_breaker() {
    let db = warm();
    db.advance(60);
    db.gate.close();
    let calls = [1, 2, 101].map(|id| Task::start(db.shielded("ada", id)));
    db.advance(2);
    assert_eq!(calls.map(Task::finish), [Ok(Some(1)), Ok(Some(1)), refused(TimedOut)]);
    assert_eq!(now(db.shielded("ada", 101)), refused(BreakerOpen));
    assert_eq!(now(db.many_shielded("ada", &[3, 4])).unwrap().len(), 2);
}

#[test]
fn a_denied_caller_gets_stale_values_and_delays_nobody_elses_load() {
    let db = warm();
    db.set(State::Version(2));
    db.advance(60);
    db.limits.deny("mallory", HOUR);
    assert_eq!(now(db.shielded("mallory", 1)), Ok(Some(1)));
    assert_eq!(now(db.many_shielded("mallory", &[1, 2])), Ok([(1, 1), (2, 1)].into()));
    assert_eq!(now(db.many_shielded("mallory", &[1, 101])), refused(Denied));
    assert_eq!(now(db.shielded("mallory", 101)), refused(Denied));
    assert_eq!(db.queries(), 0);
    assert_eq!(now(db.shielded("ada", 1)), Ok(Some(2)));
}

#[test]
fn a_denied_caller_starts_no_refresh() {
    let db = warm();
    db.advance(20);
    db.limits.deny("mallory", HOUR);
    assert_eq!(now(db.shielded("mallory", 1)), Ok(Some(1)));
    assert_eq!(now(db.many_shielded("mallory", &[2])), Ok([(2, 1)].into()));
    assert_eq!(db.shielded_cache().stats().refreshes, 0);
}

#[test]
fn guards_and_validate_answer_without_touching_the_limits() {
    let db = Db::limited(|limits| limits.per_second(1));
    let mut guard = db.shielded_cache().load_guard(Guard::bitmap(HOUR));
    guard.add(1);
    guard.finish().unwrap();
    for id in (ABSENT..ABSENT + 100).chain([0]) {
        assert_eq!(now(db.shielded("ada", id)), Ok(None));
    }
    assert_eq!(now(db.shielded("ada", 1)), Ok(Some(1)));
}

#[test]
fn a_batch_refreshes_its_due_keys_in_the_query_for_its_missing_ones() {
    let db = warm();
    db.advance(20);
    db.set(State::Version(2));
    for _ in 0..2 {
        assert_eq!(
            now(db.many_shielded("ada", &[1, 2, 999])),
            Ok([(1, 2), (2, 2), (999, 2)].into())
        );
    }
    assert_eq!((db.queries(), db.shielded_cache().stats().refreshes), (1, 2));
}

#[test]
fn others_get_the_old_values_at_once_while_a_batch_refreshes_them() {
    let db = warm();
    db.advance(20);
    db.set(State::Deleted);
    db.gate.close();
    let refreshing = Task::start(db.many_shielded("ada", &[1, 2]));
    assert_eq!(now(db.many_shielded("bob", &[2, 1])), Ok([(1, 1), (2, 1)].into()));
    assert_eq!(now(db.shielded("bob", 1)), Ok(Some(1)));
    db.gate.open();
    assert_eq!((refreshing.finish(), db.queries()), (Ok([].into()), 1));
}

#[test]
fn a_batch_whose_refresh_fails_answers_with_the_old_values_and_pauses() {
    let db = warm();
    db.advance(20);
    db.set(State::Down);
    for _ in 0..2 {
        assert_eq!(now(db.many_shielded("ada", &[1, 2])), Ok([(1, 1), (2, 1)].into()));
    }
    assert_eq!((db.queries(), db.shielded_cache().stats().refresh_failures), (1, 2));
}

#[test]
fn a_batch_reloads_a_due_value_that_would_never_expire() {
    let db = Db::new();
    now(db.eternal(1)).unwrap();
    db.advance(20);
    db.set(State::Down);
    assert_eq!(now(db.many_eternal(&[1])), Ok([(1, 1)].into()));
    db.set(State::Version(2));
    db.advance(20);
    assert_eq!(now(db.many_eternal(&[1])), Ok([(1, 2)].into()));
}

#[test]
fn a_fallback_of_null_leaves_no_marker() {
    let db = Db::limited(|limits| limits.per_second(1));
    assert_eq!([now(db.or_nothing(1)), now(db.or_nothing(2))], [Some(1), None]);
    assert_eq!(db.or_nothing_cache().stats().absent(), 0);
    db.advance(1);
    assert_eq!(now(db.or_nothing(2)), Some(1));
}
