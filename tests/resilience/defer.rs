use std::sync::mpsc;

use cacheable_runtime::{AlertKind, Alerts, Cache, Unavailable, cacheable};

use crate::database::{ABSENT, Db, Error, Row, State, refused, run_jobs};
use crate::support::{eventually, now};

const DEFERRED: Row = Err(Error::Refused(Unavailable::Deferred));

impl Db {
    #[cacheable(defer = true, caller = "mallory")]
    async fn deferred(&self, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(defer = true, fallback = |_| vec![0])]
    fn deferred_list(&self, name: &str) -> Vec<u64> {
        Vec::from_iter(self.query_blocking(name.len() as u64).unwrap())
    }

    #[cacheable(defer = true, ttl = "60s", stale = "1h")]
    async fn revalidated(&self, id: u64) -> Row {
        self.query(id).await
    }
}

#[tokio::test]
async fn a_miss_answers_at_once_and_keeps_one_job_for_its_key() {
    let db = Db::new();
    db.gate.close();
    for _ in 0..20 {
        assert_eq!(now(db.deferred(1)), refused(Unavailable::Deferred));
        assert_eq!(db.jobs(), 1);
        run_jobs().await;
    }
    db.gate.open();
    run_jobs().await;
    assert_eq!(now(db.deferred(1)), Ok(Some(1)));
    let stats = db.deferred_cache().stats();
    assert_eq!((stats.deferred, stats.misses, stats.loads, stats.hits), (20, 20, 1, 1));
}

#[test]
fn the_fallback_is_not_stored() {
    let db = Db::new();
    db.gate.close();
    assert_eq!(db.deferred_list("ada"), [0]);
    assert_eq!(db.deferred_list_cache().peek("ada"), None);
    db.gate.open();
    eventually("the list is loaded", || db.deferred_list("ada") == [1]);
    assert_eq!(db.queries(), 1);
}

#[test]
fn a_key_too_large_to_keep_is_loaded_at_once() {
    let db = Db::new();
    assert_eq!(db.deferred_list(&"x".repeat(20_000)), [1]);
    assert_eq!(db.deferred_list_cache().stats().oversized_keys, 1);
}

#[tokio::test]
async fn a_failed_or_panicking_job_frees_its_key() {
    for trouble in [State::Down, State::Panicking] {
        let db = Db::new();
        for state in [trouble, State::Version(2)] {
            db.set(state);
            assert_eq!(now(db.deferred(1)), DEFERRED);
            run_jobs().await;
        }
        assert_eq!(now(db.deferred(1)), Ok(Some(2)));
    }
}

#[tokio::test]
async fn a_hung_job_does_not_lock_its_key() {
    let db = Db::new();
    db.gate.close();
    db.gate.release(2);
    for _ in 0..2 {
        assert_eq!(now(db.deferred(1)), DEFERRED);
        run_jobs().await;
        db.advance(10);
    }
    assert_eq!(now(db.deferred(1)), Ok(Some(1)));
}

#[tokio::test]
async fn a_job_that_began_before_an_invalidation_is_not_stored() {
    let db = Db::new();
    db.gate.close();
    assert_eq!(now(db.deferred(1)), DEFERRED);
    run_jobs().await;
    db.set(State::Version(2));
    db.deferred_cache().invalidate(1);
    db.gate.open();
    run_jobs().await;
    assert_eq!(now(db.deferred(1)), DEFERRED);
    run_jobs().await;
    assert_eq!(now(db.deferred(1)), Ok(Some(2)));
}

#[tokio::test]
async fn a_stale_value_is_preferred_to_the_fallback() {
    let db = Db::new();
    db.revalidated_cache().put(1, Some(0));
    db.advance(60);
    assert_eq!(now(db.revalidated(1)), Ok(Some(0)));
    run_jobs().await;
    assert_eq!(now(db.revalidated(1)), Ok(Some(1)));
    let stats = db.revalidated_cache().stats();
    assert_eq!((stats.stale_hits, stats.deferred), (1, 0));
}

#[tokio::test]
async fn a_failing_origin_is_not_retried_on_every_stale_answer() {
    let db = Db::new();
    db.revalidated_cache().put(1, Some(0));
    db.advance(60);
    db.set(State::Down);
    for _ in 0..20 {
        assert_eq!(now(db.revalidated(1)), Ok(Some(0)));
        run_jobs().await;
    }
    assert_eq!(db.queries(), 1);
}

#[tokio::test]
async fn a_flood_of_absent_keys_raises_an_alert() {
    let (sender, alerts) = mpsc::channel();
    let watch = Alerts::new(move |alert| sender.send(alert.clone()).unwrap());
    let mut db = Db::new();
    db.cache = Cache::builder().clock(db.clock.clone()).alerts(watch).build();
    for id in ABSENT..ABSENT + 300 {
        assert_eq!(now(db.deferred(id)), DEFERRED);
        run_jobs().await;
    }
    let alert = alerts.try_recv().unwrap();
    assert_eq!((alert.kind, &*alert.top_callers[0].0), (AlertKind::AbsentSurge, "mallory"));
}
