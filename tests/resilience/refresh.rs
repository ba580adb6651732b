use cacheable_runtime::cacheable;

use crate::database::{ABSENT, Db, Row, State, run_jobs};
use crate::support::{Task, eventually, now};

impl Db {
    #[cacheable(ttl = "60s", refresh = "20s")]
    async fn refreshed(&self, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(ttl = "never", refresh = "1s")]
    async fn always_warm(&self, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(ttl = "60s", refresh = "20s")]
    fn refreshed_on_a_thread(&self, id: u64) -> Row {
        self.query_blocking(id)
    }
}

/// Key 1 is cached at version 1 and due, and the database has moved on to `state`.
fn due(state: State) -> Db {
    let db = Db::new();
    assert_eq!(now(db.refreshed(1)), Ok(Some(1)));
    db.set(state);
    db.advance(20);
    db
}

#[tokio::test]
async fn a_young_value_is_not_refreshed() {
    let db = Db::new();
    now(db.refreshed(1)).unwrap();
    db.advance(19);
    now(db.refreshed(1)).unwrap();
    run_jobs().await;
    assert_eq!(db.queries(), 1);
}

#[tokio::test]
async fn a_due_value_answers_at_once_while_one_load_replaces_it() {
    let db = due(State::Version(2));
    db.gate.close();
    for _ in 0..50 {
        assert_eq!(now(db.refreshed(1)), Ok(Some(1)));
        run_jobs().await;
    }
    db.gate.open();
    run_jobs().await;
    assert_eq!(now(db.refreshed(1)), Ok(Some(2)));
    let stats = db.refreshed_cache().stats();
    assert_eq!((stats.hits, stats.misses, stats.loads), (51, 1, 2));
    assert_eq!((stats.refreshes, stats.refresh_failures), (1, 0));
}

#[test]
fn a_sync_method_refreshes_on_a_thread() {
    let db = Db::new();
    db.refreshed_on_a_thread(1).unwrap();
    db.set(State::Version(2));
    db.advance(20);
    db.gate.close();
    assert_eq!(db.refreshed_on_a_thread(1), Ok(Some(1)));
    db.gate.open();
    eventually("the value is replaced", || db.refreshed_on_a_thread(1) == Ok(Some(2)));
    assert_eq!(db.queries(), 2);
}

#[test]
fn an_async_method_refreshes_outside_tokio_too() {
    let db = due(State::Version(2));
    eventually("the value is replaced", || now(db.refreshed(1)) == Ok(Some(2)));
    assert_eq!(db.queries(), 2);
}

#[tokio::test]
async fn a_hot_key_stays_warm_with_one_load_a_period() {
    let db = Db::new();
    now(db.always_warm(1)).unwrap();
    for version in 2..=100 {
        db.set(State::Version(version));
        db.advance(1);
        assert_eq!(now(db.always_warm(1)), Ok(Some(version - 1)));
        run_jobs().await;
        assert_eq!(now(db.always_warm(1)), Ok(Some(version)));
    }
    assert_eq!((db.queries(), db.always_warm_cache().stats().misses), (100, 1));
}

#[tokio::test]
async fn a_failed_or_panicking_refresh_keeps_the_value_and_backs_off() {
    for trouble in [State::Down, State::Panicking] {
        let db = Db::new();
        now(db.always_warm(1)).unwrap();
        db.set(trouble);
        let mut tries = Vec::new();
        for second in 1..=32 {
            db.advance(1);
            let before = db.queries();
            assert_eq!(now(db.always_warm(1)), Ok(Some(1)));
            run_jobs().await;
            tries.extend((db.queries() > before).then_some(second));
        }
        assert_eq!(tries, [1, 2, 4, 8, 16, 24, 32]);
        let stats = db.always_warm_cache().stats();
        assert_eq!((stats.refresh_failures, stats.load_errors), (7, 7));

        db.set(State::Version(2));
        db.advance(8);
        now(db.always_warm(1)).unwrap();
        run_jobs().await;
        assert_eq!(now(db.always_warm(1)), Ok(Some(2)));
    }
}

#[tokio::test]
async fn failing_refreshes_do_not_keep_a_value_past_its_ttl() {
    let db = due(State::Down);
    db.advance(39);
    assert_eq!(now(db.refreshed(1)), Ok(Some(1)));
    run_jobs().await;
    db.advance(1);
    assert!(now(db.refreshed(1)).is_err());
}

#[tokio::test]
async fn a_refresh_that_finds_the_row_gone_stores_the_null() {
    let db = due(State::Deleted);
    now(db.refreshed(1)).unwrap();
    run_jobs().await;
    assert_eq!((now(db.refreshed(1)), db.queries()), (Ok(None), 2));
}

#[tokio::test]
async fn a_null_marker_is_not_refreshed() {
    let db = Db::new();
    now(db.refreshed(ABSENT)).unwrap();
    db.advance(25);
    now(db.refreshed(ABSENT)).unwrap();
    run_jobs().await;
    assert_eq!(db.queries(), 1);
}

#[tokio::test]
async fn a_refresh_that_began_before_a_write_is_not_stored() {
    type Write = fn(&Db);
    let writes: [(Write, _); 3] = [
        (|db| drop(db.refreshed_cache().invalidate(1)), None),
        (|db| drop(db.cache.clear()), None),
        (|db| drop(db.refreshed_cache().put(1, Some(3))), Some(Some(3))),
    ];
    for (write, expected) in writes {
        let db = due(State::Version(2));
        db.gate.close();
        now(db.refreshed(1)).unwrap();
        run_jobs().await;
        assert_eq!(db.queries(), 2);
        write(&db);
        db.gate.open();
        run_jobs().await;
        assert_eq!(db.refreshed_cache().peek(1), expected);
    }
}

#[tokio::test]
async fn a_caller_whose_value_has_expired_joins_the_running_refresh() {
    let db = due(State::Version(2));
    db.advance(39);
    db.gate.close();
    now(db.refreshed(1)).unwrap();
    run_jobs().await;
    db.advance(1);
    let mut caller = Task::start(db.refreshed(1));
    assert!(!caller.is_done());
    db.gate.open();
    run_jobs().await;
    assert_eq!((caller.finish(), db.queries()), (Ok(Some(2)), 2));
}

#[tokio::test]
async fn a_hung_refresh_does_not_lock_its_key() {
    let db = due(State::Version(2));
    db.gate.close();
    now(db.refreshed(1)).unwrap();
    run_jobs().await;
    db.gate.release(3);
    db.advance(10);
    now(db.refreshed(1)).unwrap();
    run_jobs().await;
    assert_eq!(now(db.refreshed(1)), Ok(Some(2)));
}

#[tokio::test]
async fn an_old_job_does_not_cancel_the_refresh_of_a_newer_value() {
    let db = due(State::Version(2));
    db.gate.close();
    now(db.refreshed(1)).unwrap();
    run_jobs().await;

    db.refreshed_cache().put(1, Some(3));
    db.set(State::Version(4));
    db.advance(20);
    db.gate.open();
    assert_eq!(now(db.refreshed(1)), Ok(Some(3)));
    run_jobs().await;
    assert_eq!(now(db.refreshed(1)), Ok(Some(4)));
    assert_eq!(db.refreshed_cache().stats().refresh_failures, 0);
}

#[tokio::test]
async fn a_refresh_outlives_the_request_that_started_it() {
    let db = due(State::Version(2));
    db.gate.close();
    let request = tokio::spawn({
        let db = db.clone();
        async move {
            db.refreshed(1).await.unwrap();
            std::future::pending::<()>().await;
        }
    });
    run_jobs().await;
    request.abort();
    assert!(request.await.unwrap_err().is_cancelled());
    db.gate.open();
    run_jobs().await;
    assert_eq!(db.refreshed_cache().peek(1), Some(Some(2)));
}

#[test]
fn a_refresh_that_dies_with_its_runtime_is_tried_again() {
    let runtime = || tokio::runtime::Builder::new_current_thread().build().unwrap();
    let db = due(State::Version(2));
    let call = async || {
        db.refreshed(1).await.unwrap();
        run_jobs().await;
    };
    db.gate.close();
    runtime().block_on(call());
    assert_eq!(db.refreshed_cache().stats().refresh_failures, 1);
    db.gate.open();
    db.advance(1);
    runtime().block_on(call());
    assert_eq!(db.refreshed_cache().peek(1), Some(Some(2)));
}
