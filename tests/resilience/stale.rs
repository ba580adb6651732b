use std::time::Duration;

use cacheable_runtime::{Limits, ManualClock, cacheable};

use crate::database::{ABSENT, Db, Error, Row, Rows, State};
use crate::support::{Task, now};

impl Db {
    #[cacheable(ttl = "60s", stale = "100s")]
    async fn lasting(&self, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(batch = lasting)]
    async fn many_lasting(&self, ids: &[u64]) -> Rows {
        self.query_many(ids).await
    }
}

/// Key 1 has just expired at version 1, and the database has moved on to `state`.
fn expired(state: State) -> Db {
    let db = Db::new();
    db.lasting_cache().put(1, Some(1));
    db.set(state);
    db.advance(60);
    db
}

#[test]
fn an_expired_value_is_not_served_while_the_origin_works() {
    let db = expired(State::Version(2));
    assert_eq!(db.lasting_cache().peek(1), None);
    assert_eq!(now(db.lasting(1)), Ok(Some(2)));
}

#[test]
fn an_expired_value_stands_in_until_its_window_ends() {
    let db = expired(State::Down);
    assert_eq!(now(db.lasting(1)), Ok(Some(1)));
    db.advance(99);
    assert_eq!(now(db.lasting(1)), Ok(Some(1)));
    db.advance(1);
    assert_eq!(now(db.lasting(1)), Err(Error::Down));
    let stats = db.lasting_cache().stats();
    assert_eq!((stats.stale_hits, stats.load_errors, stats.entries), (2, 3, 0));
}

#[test]
fn a_failing_origin_is_retried_ever_less_often() {
    let db = expired(State::Down);
    let mut tries = Vec::new();
    for second in 0..32 {
        let before = db.queries();
        (0..10).for_each(|_| assert_eq!(now(db.lasting(1)), Ok(Some(1))));
        tries.extend((before..db.queries()).map(|_| second));
        db.advance(1);
    }
    assert_eq!(tries, [0, 1, 3, 7, 15, 23, 31]);
    db.set(State::Version(2));
    db.advance(7);
    assert_eq!(now(db.lasting(1)), Ok(Some(2)));
}

#[test]
fn waiters_of_a_failed_load_get_the_stale_value_too() {
    let db = expired(State::Down);
    db.gate.close();
    let callers: Vec<_> = (0..5).map(|_| Task::start(db.lasting(1))).collect();
    db.gate.open();
    callers.into_iter().for_each(|caller| assert_eq!(caller.finish(), Ok(Some(1))));
    assert_eq!(db.queries(), 1);
}

#[test]
fn only_one_caller_waits_for_the_retry() {
    let db = expired(State::Down);
    now(db.lasting(1)).unwrap();
    db.advance(1);
    db.gate.close();
    let mut retry = Task::start(db.lasting(1));
    assert!(!retry.is_done());
    assert_eq!(now(db.lasting(1)), Ok(Some(1)));
}

#[test]
fn a_stale_answer_does_not_revive_a_row_that_was_dropped() {
    let writes: [fn(&Db); 2] =
        [|db| drop(db.lasting_cache().invalidate(1)), |db| drop(db.lasting_cache().clear())];
    for write in writes {
        let db = expired(State::Down);
        assert_eq!(now(db.lasting(1)), Ok(Some(1)));
        db.advance(1);
        db.gate.close();
        let running = Task::start(db.lasting(1));
        write(&db);
        db.gate.open();
        assert_eq!(running.finish(), Err(Error::Down));
        assert_eq!(now(db.lasting(1)), Err(Error::Down));
    }
}

#[test]
fn a_row_that_was_found_deleted_does_not_come_back() {
    let db = expired(State::Deleted);
    assert_eq!(now(db.lasting(1)), Ok(None));
    db.set(State::Down);
    db.advance(30);
    assert_eq!(now(db.lasting(1)), Err(Error::Down));
}

#[test]
fn a_null_marker_is_never_served_stale() {
    let db = Db::new();
    assert_eq!(now(db.lasting(ABSENT)), Ok(None));
    db.set(State::Down);
    db.advance(30);
    assert_eq!(now(db.lasting(ABSENT)), Err(Error::Down));
}

#[test]
fn a_batch_is_answered_if_each_missing_key_has_a_stale_value() {
    let db = expired(State::Down);
    db.lasting_cache().put(2, Some(5));
    for _ in 0..3 {
        assert_eq!(now(db.many_lasting(&[1, 2])), Ok([(1, 1), (2, 5)].into()));
    }
    assert_eq!((db.queries(), db.lasting_cache().stats().stale_hits), (1, 3));
    assert_eq!(now(db.many_lasting(&[1, 2, 3])), Err(Error::Down));
}

#[test]
fn refusals_do_not_lengthen_the_pause() {
    #[cacheable(ttl = "60s", stale = "100s", skip(db, limits), cache = db.cache, limits = limits)]
    async fn guarded(db: &Db, limits: &Limits, id: u64) -> Row {
        db.query(id).await
    }

    let (db, limits_clock) = (Db::new(), ManualClock::new());
    let cooldown = Duration::from_secs(1);
    let limits = Limits::builder().breaker(1, cooldown).clock(limits_clock.clone()).build();
    guarded_cache(&db).put(1, Some(1));
    db.set(State::Down);
    db.advance(60);
    for _ in 0..16 {
        assert_eq!(now(guarded(&db, &limits, 1)), Ok(Some(1)));
        db.advance(1);
    }
    db.set(State::Version(2));
    limits_clock.advance(cooldown);
    assert_eq!(now(guarded(&db, &limits, 1)), Ok(Some(2)));
}
