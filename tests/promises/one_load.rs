//! Callers of one missing key share one load. Hits and other keys never wait.

use std::sync::{Arc, Barrier};
use std::thread;

use crate::repo::{ABSENT, Repo, assert_all_get, crowd};
use crate::support::{Task, eventually, now};

#[test]
fn a_hundred_tasks_make_one_query() {
    for (id, row) in [(1, Some(1)), (ABSENT, None)] {
        let repo = Repo::gated();
        let calls = crowd(100, || repo.by_id(id));
        repo.gate.open();
        assert_all_get(calls, Ok(row));
        let stats = repo.by_id_cache().stats();
        assert_eq!((repo.queries.count(), stats.misses, stats.coalesced), (1, 100, 99));
    }
}

#[test]
fn a_hundred_threads_make_one_query() {
    let repo = Repo::gated();
    thread::scope(|threads| {
        for _ in 0..100 {
            threads.spawn(|| assert_eq!(repo.blocking(1), Some(1)));
        }
        eventually("all have missed", || repo.blocking_cache().stats().misses == 100);
        repo.gate.open();
    });
    assert_eq!(repo.queries.count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_spawned_on_tokio_make_one_query() {
    let repo = Arc::new(Repo::gated());
    let spawn = |repo: Arc<Repo>| tokio::spawn(async move { repo.by_id(1).await });
    let tasks: Vec<_> = (0..100).map(|_| spawn(repo.clone())).collect();
    eventually("all have missed", || repo.by_id_cache().stats().misses == 100);
    repo.gate.open();
    for task in tasks {
        assert_eq!(task.await.unwrap(), Ok(Some(1)));
    }
    assert_eq!(repo.queries.count(), 1);
}

#[test]
fn no_caller_falls_between_the_end_of_a_load_and_its_value() {
    let (repo, start) = (Repo::new(), Barrier::new(4));
    thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                start.wait();
                (0..5_000).for_each(|id| assert_eq!(repo.blocking(id), Some(1)));
            });
        }
    });
    assert_eq!(repo.queries.count(), 5_000);
}

#[test]
fn sixty_four_cold_keys_all_load_at_once() {
    let repo = Repo::gated();
    thread::scope(|threads| {
        for id in 0..64 {
            let repo = &repo;
            threads.spawn(move || assert_eq!(repo.blocking(id), Some(1)));
        }
        repo.gate.wait_for_arrivals(64);
        repo.gate.open();
    });
}

#[test]
fn hits_and_other_keys_pass_a_load_that_is_stuck() {
    let repo = Repo::gated();
    repo.by_id_cache().put(2, Some(9));
    let mut stuck = Task::start(repo.by_id(1));
    repo.gate.release(2);
    assert_eq!(now(repo.by_id(2)), Ok(Some(9)));
    assert_eq!(now(repo.by_id(3)), Ok(Some(1)));
    assert!(!stuck.is_done());
}

#[test]
fn callers_of_an_expired_key_share_one_reload() {
    let repo = Repo::new();
    assert_eq!(now(repo.by_id(1)), Ok(Some(1)));
    repo.update();
    repo.clock.advance(std::time::Duration::from_secs(300));
    repo.gate.close();
    let calls = crowd(100, || repo.by_id(1));
    repo.gate.open();
    assert_all_get(calls, Ok(Some(2)));
    assert_eq!(repo.queries.count(), 2);
}
