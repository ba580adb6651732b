//! The bounds on background work.

use std::sync::Arc;

use cacheable_runtime::cacheable;

use crate::database::{Db, Row, run_jobs};
use crate::support::{eventually, now};

const THREADS: u64 = 8;
const TASKS: u64 = 64;
const QUEUED: u64 = 4096;

impl Db {
    #[cacheable(ttl = "never", refresh = "1s", capacity = 200)]
    async fn hot(&self, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(defer = true)]
    async fn on_a_task(&self, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(defer = true)]
    fn on_a_thread(&self, id: u64) -> Row {
        self.query_blocking(id)
    }
}

async fn flood(db: &Db) {
    db.gate.close();
    for id in 0..TASKS + QUEUED + 10 {
        now(db.on_a_task(id)).unwrap_err();
    }
    run_jobs().await;
}

#[tokio::test]
async fn tasks_and_their_queue_are_bounded() {
    let db = Db::new();
    flood(&db).await;
    assert_eq!((db.queries(), db.jobs() as u64), (TASKS, TASKS + QUEUED));
    assert_eq!(db.on_a_task_cache().stats().dropped_jobs, 10);

    db.gate.open();
    run_jobs().await;
    let dropped = TASKS + QUEUED;
    now(db.on_a_task(dropped)).unwrap_err();
    run_jobs().await;
    assert_eq!(now(db.on_a_task(dropped)), Ok(Some(1)));
}

#[test]
fn threads_and_their_queue_are_bounded() {
    let db = Db::new();
    db.gate.close();
    for id in 0..THREADS + QUEUED + 10 {
        db.on_a_thread(id).unwrap_err();
    }
    db.gate.wait_for_arrivals(THREADS);
    assert_eq!((db.queries(), db.on_a_thread_cache().stats().dropped_jobs), (THREADS, 10));
    db.gate.open();
    eventually("the queue is empty", || db.jobs() == 0);
    assert_eq!(db.queries(), THREADS + QUEUED);
}

#[tokio::test]
async fn a_flood_of_deferred_keys_starves_no_refresh() {
    let db = Db::new();
    db.hot_cache().put(1, Some(0));
    flood(&db).await;
    db.advance(1);
    db.gate.release(TASKS + 1);
    now(db.hot(1)).unwrap();
    run_jobs().await;
    assert_eq!(now(db.hot(1)), Ok(Some(1)));
}

#[tokio::test]
async fn a_queued_refresh_of_a_key_that_has_gone_runs_no_query() {
    let db = Db::new();
    for id in 0..200 {
        db.hot_cache().put(id, Some(0));
    }
    db.advance(1);
    for id in 0..200 {
        now(db.hot(id)).unwrap();
    }
    // Keys that are read stay in the store, and push the others out.
    for id in 200..2_000 {
        db.hot_cache().put(id, Some(0));
        (0..4).for_each(|_| assert!(now(db.hot(id)).is_ok()));
    }
    let kept = (0..200).filter(|&id| db.hot_cache().peek(id).is_some()).count() as u64;
    assert!(kept < 100, "{kept} were not evicted");
    run_jobs().await;
    assert_eq!((db.queries(), db.jobs()), (kept, 0));
}

#[tokio::test]
async fn a_key_has_one_queued_refresh_however_long_it_waits() {
    let db = Db::new();
    db.hot_cache().put(1, Some(0));
    for _ in 0..10 {
        db.advance(60);
        now(db.hot(1)).unwrap();
    }
    assert_eq!(db.jobs(), 1);
}

#[tokio::test]
async fn nothing_is_left_running_once_the_cache_is_dropped() {
    let db = Db::new();
    db.gate.close();
    (0..100).for_each(|id| assert!(now(db.on_a_task(id)).is_err()));
    run_jobs().await;
    let (gate, state) = (db.gate.clone(), Arc::downgrade(&db.state));
    drop(db);
    gate.open();
    run_jobs().await;
    assert_eq!(state.strong_count(), 0);
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}
