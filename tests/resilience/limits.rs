use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use cacheable_runtime::Unavailable::{Denied, Overloaded, RateLimited};
use cacheable_runtime::{Limits, cacheable};

use crate::database::{Db, Row, Rows, refused};
use crate::support::{Task, now, settle, without_hanging};

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Db {
    #[cacheable(limits = self.limits, timeout = "1s", skip(connection))]
    async fn hanging(&self, connection: impl Sized) -> Row {
        let _held = connection;
        std::future::pending().await
    }

    #[cacheable(limits = self.limits)]
    pub async fn limited_row(&self, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(batch = limited_row, limits = self.limits)]
    async fn limited_rows(&self, ids: &[u64]) -> Rows {
        self.query_many(ids).await
    }

    #[cacheable(limits = self.limits, skip(who), caller = who)]
    async fn row_for(&self, who: &str, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(limits = self.limits)]
    fn depth(&self, id: u64) -> Row {
        Ok(if id == 0 { Some(0) } else { self.depth(id - 1)?.map(|depth| depth + 1) })
    }

    #[cacheable(limits = self.limits)]
    async fn outer(&self, id: u64) -> Row {
        self.gate.pass().await;
        self.limited_row(id).await
    }

    #[cacheable(limits = self.limits, skip(running))]
    async fn how_many_run(&self, running: &AtomicU64, id: u64) -> Row {
        let count = running.fetch_add(1, SeqCst) + 1;
        tokio::task::yield_now().await;
        running.fetch_sub(1, SeqCst);
        Ok(Some(count))
    }
}

#[test]
fn loads_beyond_the_cap_queue_in_order_and_the_rest_are_refused() {
    let db = Db::limited(|limits| limits.max_concurrent(1).max_queued(3));
    db.gate.close();
    let mut calls: Vec<_> = (0..4).map(|id| Task::start(db.limited_row(id))).collect();
    assert_eq!(now(db.limited_row(4)), refused(Overloaded));
    assert_eq!(now(db.row_for("another method", 4)), refused(Overloaded));
    assert_eq!(now(db.limited_rows(&[5, 6])), refused(Overloaded));
    calls.reverse();
    for turn in 1..=4 {
        assert_eq!(db.queries(), turn);
        db.gate.release(turn);
        settle(&mut calls);
        assert_eq!(calls.pop().unwrap().finish(), Ok(Some(1)));
    }
    let stats = db.limited_row_cache().stats();
    assert_eq!((stats.overload_refusals, stats.entries, stats.null_entries), (2, 4, 0));
}

#[test]
fn hits_and_waiters_take_no_place() {
    let db = Db::limited(|limits| limits.max_concurrent(1).max_queued(0));
    now(db.limited_row(1)).unwrap();
    db.gate.close();
    let callers: Vec<_> = (0..10).map(|_| Task::start(db.limited_row(2))).collect();
    assert_eq!(now(db.limited_row(1)), Ok(Some(1)));
    db.gate.open();
    callers.into_iter().for_each(|caller| assert_eq!(caller.finish(), Ok(Some(1))));
}

#[test]
fn a_load_that_has_queued_too_long_is_refused_with_its_waiters() {
    let db = Db::limited(|limits| limits.max_concurrent(1).max_wait(Duration::from_secs(2)));
    db.gate.close();
    let [_running, queued, waiter] = [1, 2, 2].map(|id| Task::start(db.limited_row(id)));
    db.advance(2);
    assert_eq!([queued.finish(), waiter.finish()], [refused(Overloaded); 2]);
}

#[test]
fn a_cancelled_call_gives_up_its_place() {
    let db = Db::limited(|limits| limits.max_concurrent(1).max_queued(2));
    db.gate.close();
    let [running, woken, last] = [1, 2, 3].map(|id| Task::start(db.limited_row(id)));
    drop(running);
    drop(woken);
    db.gate.open();
    assert_eq!(last.finish(), Ok(Some(1)));
    assert_eq!(now(db.limited_row(4)), Ok(Some(1)));
}

#[test]
fn an_abandoned_load_keeps_its_place_until_it_has_let_go_of_its_connection() {
    for times_out in [true, false] {
        let db = Db::limited(|limits| limits.max_concurrent(1).max_queued(0));
        let answer_meanwhile = Cell::new(None);
        let connection = OnDrop(|| {
            let rival = thread::scope(|scope| scope.spawn(|| now(db.limited_row(1))).join());
            answer_meanwhile.set(rival.ok());
        });
        let mut load = Task::start(db.hanging(connection));
        db.advance(times_out.into());
        assert_eq!(load.is_done(), times_out);
        drop(load);
        assert_eq!(answer_meanwhile.get(), Some(refused(Overloaded)));
        assert_eq!(now(db.limited_row(1)), Ok(Some(1)));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_cold_start_never_exceeds_the_cap() {
    static RUNNING: AtomicU64 = AtomicU64::new(0);
    let db = Db::limited(|limits| limits.max_concurrent(8).max_queued(10_000));
    let call = |id| {
        let db = db.clone();
        tokio::spawn(async move { db.how_many_run(&RUNNING, id).await })
    };
    for call in (0..10_000).map(call).collect::<Vec<_>>() {
        assert!(matches!(call.await.unwrap(), Ok(Some(1..=8))));
    }
}

#[test]
fn recursion_works_under_a_cap_of_one() {
    let db = Db::limited(|limits| limits.max_concurrent(1).max_queued(0));
    assert_eq!(without_hanging(move || db.depth(20)), Ok(Some(20)));
}

#[test]
fn a_nested_call_does_not_wait_for_a_load_that_queues_for_its_permit() {
    let db = Db::limited(|limits| limits.max_concurrent(1));
    db.gate.close();
    let outer = Task::start(db.outer(1));
    let queued = Task::start(db.limited_row(1));
    db.gate.open();
    assert_eq!([outer.finish(), queued.finish()], [Ok(Some(1)); 2]);
}

#[test]
fn loads_beyond_the_rate_are_refused_until_time_passes() {
    let db = Db::limited(|limits| limits.per_second(10));
    let admitted =
        |ids: std::ops::Range<u64>| ids.filter(|&id| now(db.limited_row(id)).is_ok()).count();
    assert_eq!(admitted(0..100), 10);
    assert_eq!(now(db.limited_row(99)), refused(RateLimited));
    assert_eq!(admitted(0..10), 10, "hits are served");
    db.clock.advance(Duration::from_millis(300));
    assert_eq!(admitted(100..200), 3);
    db.advance(3600);
    assert_eq!(admitted(200..300), 10, "idle time is not saved up");
    assert_eq!(db.limited_row_cache().stats().rate_refusals, 278);
}

#[test]
fn a_batch_is_one_load() {
    let db = Db::limited(|limits| limits.per_second(1));
    assert_eq!(now(db.limited_rows(&[1, 2, 3])).unwrap().len(), 3);
    assert_eq!(now(db.limited_rows(&[1, 2])).unwrap().len(), 2);
    assert_eq!(now(db.limited_rows(&[1, 4])), refused(RateLimited));
}

#[test]
fn a_denied_caller_gets_hits_but_no_loads_until_its_time_ends() {
    let db = Db::new();
    db.limits.deny("mallory", Duration::from_secs(60));
    assert_eq!(now(db.row_for("mallory", 1)), refused(Denied));
    assert_eq!(now(db.row_for("alice", 1)), Ok(Some(1)));
    assert_eq!(now(db.row_for("mallory", 1)), Ok(Some(1)));
    db.advance(59);
    assert_eq!(now(db.row_for("mallory", 2)), refused(Denied));
    db.advance(1);
    assert_eq!(now(db.row_for("mallory", 2)), Ok(Some(1)));
    assert_eq!(db.row_for_cache().stats().deny_refusals, 2);
}

#[test]
fn a_caller_can_be_allowed_again() {
    let db = Db::new();
    db.limits.deny("mallory", Duration::MAX);
    db.limits.allow("mallory");
    assert_eq!(now(db.row_for("mallory", 1)), Ok(Some(1)));
}

#[test]
fn a_full_deny_list_drops_the_caller_whose_time_ends_first() {
    let db = Db::new();
    (0..=100_000).for_each(|caller| db.limits.deny(caller, Duration::from_secs(60 + caller)));
    assert_eq!(now(db.row_for("1", 1)), refused(Denied));
    assert_eq!(now(db.row_for("0", 1)), Ok(Some(1)));
}

#[test]
fn limits_that_would_refuse_everything_are_not_built() {
    let mistakes: [fn(); 3] = [
        || drop(Limits::builder().max_concurrent(0)),
        || drop(Limits::builder().per_second(0)),
        || drop(Limits::builder().breaker(0, Duration::ZERO)),
    ];
    for mistake in mistakes {
        let panic = std::panic::catch_unwind(mistake).unwrap_err();
        assert!(panic.downcast_ref::<&str>().unwrap().contains("use 1 or more"));
    }
}
