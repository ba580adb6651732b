//! Failure is never absence: errors are shared or retried, and never stored.

use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;

use cacheable_runtime::{Unavailable, cacheable};

use crate::repo::{Down, Repo, SECOND, answers, assert_all_get, crowd};
use crate::support::{Task, now, settle};

type Aliased<T> = io::Result<Option<T>>;

impl Repo {
    /// The error is the number of the load.
    #[cacheable]
    async fn shared(&self) -> Result<Option<u64>, u64> {
        Err(self.gate.pass().await)
    }

    #[cacheable(share_errors = false)]
    async fn private(&self) -> Result<Option<u64>, u64> {
        Err(self.gate.pass().await)
    }

    #[cacheable]
    async fn not_send(&self) -> Result<Option<u64>, Rc<u64>> {
        Err(Rc::new(self.gate.pass().await))
    }

    #[cacheable]
    fn aliased(&self) -> Aliased<u64> {
        self.queries.record();
        Err(io::Error::other("down"))
    }

    #[cacheable(timeout = "1s")]
    async fn timed(&self) -> Result<Option<u64>, Unavailable> {
        Ok(Some(self.gate.pass().await))
    }

    #[cacheable(timeout = "1s", fallback = |_| None)]
    async fn timed_or_null(&self) -> Option<u64> {
        Some(self.gate.pass().await)
    }

    /// Ends the loads that are running, and returns how many there were.
    fn end_wave<T>(&self, calls: &mut [Task<'_, T>], ended: &mut u64) -> u64 {
        let wave = *ended + 1..=self.gate.arrivals();
        *ended = *wave.end();
        let size = wave.map(|load| self.gate.release(load)).count();
        settle(calls);
        size as u64
    }
}

#[test]
fn an_error_is_not_stored() {
    let repo = Repo::new();
    repo.set_down(true);
    assert_eq!(now(repo.by_id(1)), Err(Down));
    assert_eq!(repo.by_id_cache().peek(1), None);
    repo.set_down(false);
    assert_eq!(now(repo.by_id(1)), Ok(Some(1)));
    assert_eq!(repo.by_id_cache().stats().load_errors, 1);
}

#[test]
fn an_error_behind_an_alias_is_not_stored() {
    let repo = Repo::new();
    assert!(repo.aliased().is_err() && repo.aliased().is_err());
    assert_eq!(repo.queries.count(), 2);
}

#[test]
fn an_error_that_can_be_cloned_answers_all_waiters_and_nobody_later() {
    let repo = Repo::gated();
    let calls = crowd(100, || repo.shared());
    repo.gate.open();
    assert_all_get(calls, Err(1));
    assert_eq!(now(repo.shared()), Err(2));
}

#[test]
fn each_caller_gets_its_own_error_when_sharing_is_off_or_impossible() {
    let repo = Repo::gated();
    let calls = crowd(5, || repo.private());
    repo.gate.open();
    assert_eq!(BTreeSet::from_iter(answers(calls)), [1, 2, 3, 4, 5].map(Err).into());

    let repo = Repo::gated();
    let calls = crowd(3, || repo.not_send());
    repo.gate.open();
    assert_eq!(answers(calls), [1, 2, 3].map(Rc::new).map(Err));
}

#[test]
fn a_failing_origin_answers_a_hundred_callers_in_three_waves() {
    let (repo, mut ended) = (Repo::gated(), 0);
    repo.set_down(true);
    let mut calls = crowd(100, || repo.by_id(1));
    let waves = [(); 3].map(|()| repo.end_wave(&mut calls, &mut ended));
    assert_eq!(waves, [1, 2, 97]);
    assert_all_get(calls, Err(Down));
}

#[test]
fn a_success_after_one_failure_answers_all_who_still_wait() {
    let (repo, mut ended) = (Repo::gated(), 0);
    repo.set_down(true);
    let mut calls = crowd(100, || repo.by_id(1));
    repo.set_down(false);
    repo.end_wave(&mut calls, &mut ended);
    repo.end_wave(&mut calls, &mut ended);
    let rows = answers(calls).into_iter().filter(|answer| *answer == Ok(Some(1))).count();
    assert_eq!((rows, repo.queries.count()), (99, 1 + 2));
}

#[test]
fn the_queue_of_a_hot_key_does_not_grow_while_the_origin_fails() {
    let (repo, mut ended) = (Repo::gated(), 0);
    repo.set_down(true);
    let mut calls = Vec::new();
    for _ in 0..40 {
        calls.extend(crowd(50, || repo.by_id(1)));
        repo.end_wave(&mut calls, &mut ended);
        calls.retain_mut(|call| !call.is_done());
        assert!(calls.len() <= 50 * 7, "{} calls are waiting", calls.len());
    }
}

#[test]
fn a_timeout_reaches_the_waiters_and_is_not_stored() {
    let repo = Repo::gated();
    let calls = crowd(5, || repo.timed());
    repo.clock.advance(SECOND);
    assert_all_get(calls, Err(Unavailable::TimedOut));
    repo.gate.open();
    assert_eq!(now(repo.timed()), Ok(Some(2)));
}

#[test]
fn a_null_from_the_fallback_leaves_no_marker() {
    let repo = Repo::gated();
    let calls = crowd(5, || repo.timed_or_null());
    repo.clock.advance(SECOND);
    assert_all_get(calls, None);
    repo.gate.open();
    assert_eq!(now(repo.timed_or_null()), Some(2));
}
