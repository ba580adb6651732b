//! The cache causes no hang: not when a loader panics, leaves or stalls, nor when loads nest.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::thread;

use cacheable_runtime::{Cache, Limits, Unavailable, cacheable};
use futures::FutureExt;
use futures::executor::{LocalPool, LocalSpawner};
use futures::task::LocalSpawnExt;

use crate::repo::{Down, LOCK_TIMEOUT, Repo, SECOND, answers, assert_all_get, crowd};
use crate::support::{Task, eventually, now, settle, without_hanging};

impl Repo {
    #[cacheable]
    async fn panics_once(&self) -> Option<u64> {
        let arrival = self.gate.pass().await;
        assert!(arrival > 1, "the first load panics");
        Some(arrival)
    }

    #[cacheable]
    fn panics_once_blocking(&self) -> Option<u64> {
        let arrival = self.gate.pass_blocking();
        assert!(arrival > 1, "the first load panics");
        Some(arrival)
    }

    #[cacheable(lock_timeout = "1s")]
    async fn impatient(&self) -> Option<u64> {
        Some(self.gate.pass().await)
    }

    #[cacheable]
    fn fib(&self, n: u64) -> Option<u64> {
        self.queries.record();
        Some(if n < 2 { n } else { self.fib(n - 1)? + self.fib(n - 2)? })
    }

    #[cacheable]
    async fn fib_async(&self, n: u64) -> Option<u64> {
        let fib = |n| Box::pin(self.fib_async(n));
        Some(if n < 2 { n } else { fib(n - 1).await? + fib(n - 2).await? })
    }

    #[cacheable(skip(depth))]
    fn reenters(&self, depth: u64) -> Option<u64> {
        if depth == 0 { Some(0) } else { Some(self.reenters(depth - 1)? + 1) }
    }

    #[cacheable(skip(depth))]
    async fn reenters_async(&self, depth: u64) -> Option<u64> {
        self.gate.pass().await;
        if depth == 0 { Some(0) } else { Some(Box::pin(self.reenters_async(depth - 1)).await? + 1) }
    }

    /// On the real clock, this also shows that a sync waiter is woken for its `lock_timeout`.
    #[cacheable(skip(spawns), lock_timeout = "20ms")]
    fn reenters_on_a_thread(&self, spawns: bool) -> Option<u64> {
        if !spawns {
            return Some(7);
        }
        thread::scope(|threads| threads.spawn(|| self.reenters_on_a_thread(false)).join().unwrap())
    }

    #[cacheable(skip(spawner))]
    async fn reenters_in_a_task(self: Arc<Self>, spawner: Option<LocalSpawner>) -> Option<u64> {
        let Some(spawner) = spawner else { return Some(7) };
        spawner.spawn_local_with_handle(self.reenters_in_a_task(None)).unwrap().await
    }

    /// The first two loads each ask for the other's key.
    #[cacheable]
    async fn crossing(&self, side: bool) -> Option<u64> {
        if self.gate.pass().await > 2 { Some(7) } else { Box::pin(self.crossing(!side)).await }
    }

    #[cacheable(skip(limits), limits = limits)]
    fn limited(&self, depth: u64, limits: &Limits) -> Result<Option<u64>, Unavailable> {
        if depth == 0 { Ok(Some(7)) } else { self.limited(depth - 1, limits) }
    }

    #[cacheable]
    fn writes_while_loading(&self, id: u64) -> Option<u64> {
        self.writes_while_loading_cache().put(id + 1, Some(0));
        self.writes_while_loading_cache().invalidate(id);
        self.cache.clear();
        Some(self.writes_while_loading_cache().stats().loads)
    }
}

#[test]
fn a_cancelled_loader_hands_over_to_the_newest_waiter() {
    let repo = Repo::gated();
    let mut calls = crowd(10, || repo.by_id(1));
    calls.rotate_left(1);
    for loads in 2..=4 {
        calls.pop();
        settle(&mut calls);
        assert_eq!(repo.queries.count(), loads);
    }
    repo.gate.open();
    assert_all_get(calls, Ok(Some(1)));
    assert_eq!(repo.queries.count(), 4);
}

#[test]
fn a_waiter_that_is_cancelled_before_it_takes_its_turn_passes_it_on() {
    let repo = Repo::gated();
    let mut calls = crowd(10, || repo.by_id(1));
    calls.drain(..9);
    repo.gate.open();
    assert_all_get(calls, Ok(Some(1)));
    assert_eq!(repo.queries.count(), 2);
}

#[test]
fn cancelled_waiters_do_not_disturb_the_load() {
    let repo = Repo::gated();
    let mut calls = crowd(10, || repo.by_id(1));
    calls.drain(1..9);
    repo.gate.open();
    assert_all_get(calls, Ok(Some(1)));
    assert_eq!(repo.queries.count(), 1);
}

#[test]
fn a_key_whose_callers_all_left_loads_at_once() {
    let repo = Repo::gated();
    drop(crowd(10, || repo.by_id(1)));
    repo.gate.open();
    assert_eq!(now(repo.by_id(1)), Ok(Some(1)));
}

#[test]
fn a_panicking_task_hands_over_to_one_waiter() {
    let repo = Repo::gated();
    let calls = crowd(10, || AssertUnwindSafe(repo.panics_once()).catch_unwind().map(Result::ok));
    repo.gate.open();
    assert_eq!(answers(calls), [vec![None], vec![Some(Some(2)); 9]].concat());
}

#[test]
fn a_panicking_thread_hands_over_to_one_waiter() {
    let mut answers = without_hanging(|| {
        let repo = Repo::gated();
        thread::scope(|threads| {
            let calls = [(); 8].map(|()| threads.spawn(|| repo.panics_once_blocking()));
            eventually("all have missed", || repo.panics_once_blocking_cache().stats().misses == 8);
            repo.gate.open();
            calls.map(|call| call.join().ok())
        })
    });
    answers.sort();
    assert_eq!(answers[..], [vec![None], vec![Some(Some(2)); 7]].concat());
}

#[test]
fn each_lock_timeout_adds_one_loader_and_the_first_to_finish_answers() {
    let repo = Repo::gated();
    let mut calls = crowd(10, || repo.impatient());
    for loaders in 1..=6 {
        repo.clock.advance(SECOND / 2);
        settle(&mut calls);
        assert_eq!(repo.gate.arrivals(), loaders);
        repo.clock.advance(SECOND / 2);
        settle(&mut calls);
    }
    repo.gate.release(3);
    settle(&mut calls);
    let answered = calls.iter_mut().map(Task::is_done).filter(|is_done| *is_done).count();
    assert_eq!(answered, 4, "all but the six other loaders");
    repo.gate.open();
    settle(&mut calls);
    assert_eq!(repo.impatient_cache().peek(()), Some(Some(3)));
}

#[test]
fn a_leaked_call_costs_one_lock_timeout() {
    let repo = Repo::gated();
    let mut calls = crowd(3, || repo.by_id(1));
    let _never_polled_again = calls.remove(0);
    repo.gate.open();
    repo.clock.advance(LOCK_TIMEOUT);
    assert_all_get(calls, Ok::<_, Down>(Some(1)));
}

#[test]
fn recursion_works() {
    const FIB_90: Option<u64> = Some(2_880_067_194_370_816_120);
    without_hanging(|| {
        let repo = Repo::new();
        assert_eq!((repo.fib(90), repo.queries.count()), (FIB_90, 91));
        assert_eq!(now(repo.fib_async(90)), FIB_90);
    });
}

#[test]
fn a_loader_that_reenters_its_own_key_runs_the_body_and_the_outermost_answer_is_kept() {
    without_hanging(|| {
        let repo = Repo::gated();
        assert_eq!((repo.reenters(6), repo.reenters(0)), (Some(6), Some(6)));
        let calls = crowd(3, || repo.reenters_async(6));
        repo.gate.open();
        assert_all_get(calls, Some(6));
    });
}

#[test]
fn a_loader_that_reenters_its_key_across_a_spawn_goes_on_after_lock_timeout() {
    let mut repo = Repo::new();
    repo.cache = Cache::new();
    assert_eq!(without_hanging(move || repo.reenters_on_a_thread(true)), Some(7));
}

#[test]
fn a_crowd_of_loaders_that_reenter_across_a_spawn_goes_on_too() {
    let (repo, mut pool) = (Arc::new(Repo::new()), LocalPool::new());
    let spawner = pool.spawner();
    let mut calls = crowd(10, || repo.clone().reenters_in_a_task(Some(spawner.clone())));
    for _ in 0..3 {
        settle(&mut calls);
        pool.run_until_stalled();
        repo.clock.advance(LOCK_TIMEOUT);
    }
    assert_all_get(calls, Some(7));
}

#[test]
fn a_late_waiter_that_leaves_or_stalls_does_not_keep_the_others_from_loading() {
    for (stalls, timeouts) in [(false, 1), (true, 2)] {
        let repo = Repo::gated();
        let mut calls = crowd(5, || repo.impatient());
        repo.clock.advance(SECOND);
        settle(&mut calls);
        let _late = Some(Task::start(repo.impatient())).filter(|_| stalls);
        for _ in 0..timeouts {
            repo.clock.advance(SECOND);
            settle(&mut calls);
        }
        assert_eq!(repo.gate.arrivals(), 3);
    }
}

#[test]
fn loads_that_wait_for_each_other_go_on_after_lock_timeout() {
    let repo = Repo::gated();
    let mut calls = vec![Task::start(repo.crossing(true)), Task::start(repo.crossing(false))];
    repo.gate.open();
    settle(&mut calls);
    repo.clock.advance(LOCK_TIMEOUT);
    assert_all_get(calls, Some(7));
}

#[test]
fn a_nested_load_uses_the_permit_of_its_parent() {
    let limits = Limits::builder().max_concurrent(1).max_queued(0).build();
    assert_eq!(Repo::new().limited(5, &limits), Ok(Some(7)));
}

#[test]
fn a_body_may_write_to_its_own_cache() {
    assert_eq!(without_hanging(|| Repo::new().writes_while_loading(1)), Some(1));
}
