use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use cacheable_runtime::Unavailable::BreakerOpen;

use crate::database::{ABSENT, Db, Error, State, refused};
use crate::support::{Task, now, settle};

const COOLDOWN: Duration = Duration::from_secs(5);

fn closed() -> Db {
    Db::limited(|limits| limits.breaker(3, COOLDOWN))
}

fn trip(db: &Db) {
    db.set(State::Down);
    (0..3).for_each(|_| assert_eq!(now(db.limited_row(0)), Err(Error::Down)));
    db.set(State::Version(1));
}

/// The next load is a probe, and waits at the gate.
fn half_open() -> Db {
    let db = closed();
    trip(&db);
    db.advance(5);
    db.gate.close();
    db
}

#[test]
fn an_open_breaker_refuses_loads_and_serves_hits() {
    let db = closed();
    now(db.limited_row(1)).unwrap();
    trip(&db);
    db.advance(4);
    assert_eq!(now(db.limited_row(2)), refused(BreakerOpen));
    assert_eq!(now(db.limited_row(1)), Ok(Some(1)));
    assert_eq!((db.queries(), db.limited_row_cache().stats().breaker_refusals), (4, 1));
}

#[test]
fn a_success_starts_the_count_again_even_if_it_finds_no_row() {
    let db = closed();
    for id in ABSENT..ABSENT + 10 {
        db.set(State::Down);
        (0..2).for_each(|_| assert_eq!(now(db.limited_row(id)), Err(Error::Down)));
        db.set(State::Version(1));
        assert_eq!(now(db.limited_row(id)), Ok(None));
    }
}

#[test]
fn panics_count_as_failures_and_cancellations_do_not() {
    let db = closed();
    db.gate.close();
    (0..10).for_each(|id| drop(Task::start(db.limited_row(id))));
    db.gate.open();
    db.set(State::Panicking);
    for id in 0..3 {
        catch_unwind(AssertUnwindSafe(|| now(db.limited_row(id)))).unwrap_err();
    }
    assert_eq!(now(db.limited_row(1)), refused(BreakerOpen));
}

#[test]
fn one_probe_goes_through_and_its_success_closes_the_breaker() {
    let db = half_open();
    let probe = Task::start(db.limited_row(1));
    assert_eq!(now(db.limited_row(2)), refused(BreakerOpen));
    db.gate.open();
    assert_eq!(probe.finish(), Ok(Some(1)));
    assert_eq!(now(db.limited_row(2)), Ok(Some(1)));
}

#[test]
fn a_failed_probe_starts_another_cooldown() {
    let db = half_open();
    db.gate.open();
    db.set(State::Down);
    assert_eq!(now(db.limited_row(1)), Err(Error::Down));
    db.advance(4);
    assert_eq!(now(db.limited_row(1)), refused(BreakerOpen));
    db.advance(1);
    assert_eq!(now(db.limited_row(1)), Err(Error::Down));
}

#[test]
fn a_cancelled_probe_makes_way_for_the_next() {
    let db = half_open();
    drop(Task::start(db.limited_row(1)));
    db.gate.open();
    assert_eq!(now(db.limited_row(2)), Ok(Some(1)));
}

#[test]
fn a_hung_probe_does_not_keep_the_breaker_open() {
    let db = half_open();
    let _hung = Task::start(db.limited_row(1));
    db.advance(10);
    db.gate.open();
    assert_eq!([now(db.limited_row(2)), now(db.limited_row(3))], [Ok(Some(1)); 2]);
}

#[test]
fn a_slow_probe_closes_the_breaker_even_after_the_next_has_begun() {
    let db = half_open();
    let slow = Task::start(db.limited_row(1));
    db.advance(10);
    let _next = Task::start(db.limited_row(2));
    db.gate.open();
    assert_eq!([slow.finish(), now(db.limited_row(3))], [Ok(Some(1)); 2]);
}

#[test]
fn a_success_from_before_the_breaker_opened_does_not_close_it() {
    let db = closed();
    db.gate.close();
    let early = Task::start(db.limited_row(1));
    db.gate.open();
    trip(&db);
    assert_eq!(early.finish(), Ok(Some(1)));
    assert_eq!(now(db.limited_row(2)), refused(BreakerOpen));
}

#[test]
fn queued_loads_are_refused_once_the_breaker_opens() {
    let db = Db::limited(|limits| limits.max_concurrent(1).breaker(3, COOLDOWN));
    db.set(State::Down);
    db.gate.close();
    let mut calls: Vec<_> = (0..20).map(|id| Task::start(db.limited_row(id))).collect();
    db.gate.open();
    settle(&mut calls);
    let answers: Vec<_> = calls.into_iter().map(Task::finish).collect();
    assert_eq!((db.queries(), &answers[3..]), (3, &[refused(BreakerOpen); 17][..]));
}
