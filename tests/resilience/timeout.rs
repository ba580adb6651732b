use std::time::Duration;

use cacheable_runtime::{Cache, Unavailable, cacheable};

use crate::database::{Db, Row, Rows, refused};
use crate::support::{Task, now, without_hanging};

impl Db {
    #[cacheable(timeout = "2s")]
    async fn timed(&self, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(batch = timed, timeout = "3s")]
    async fn many_timed(&self, ids: &[u64]) -> Rows {
        self.query_many(ids).await
    }

    #[cacheable(timeout = Duration::from_millis(5), fallback = |why| Err(std::io::Error::other(why)))]
    async fn with_a_foreign_error(&self, id: u64) -> std::io::Result<Option<u64>> {
        Ok(self.query(id).await.unwrap())
    }
}

#[test]
fn a_timeout_answers_every_waiter_stores_nothing_and_frees_the_key() {
    let db = Db::new();
    db.gate.close();
    let mut callers: Vec<_> = (0..5).map(|_| Task::start(db.timed(1))).collect();
    db.advance(1);
    assert!(!callers.iter_mut().any(Task::is_done));
    db.advance(1);
    for caller in callers {
        assert_eq!(caller.finish(), refused(Unavailable::TimedOut));
    }
    let stats = db.timed_cache().stats();
    assert_eq!((stats.timeouts, stats.loads, stats.entries, stats.null_entries), (1, 1, 0, 0));
    db.gate.open();
    assert_eq!(now(db.timed(1)), Ok(Some(1)));
}

#[test]
fn a_batch_has_its_own_timeout_and_frees_all_its_keys() {
    let db = Db::new();
    db.gate.close();
    let mut batch = Task::start(db.many_timed(&[1, 2]));
    db.advance(2);
    assert!(!batch.is_done());
    db.advance(1);
    assert_eq!(batch.finish(), refused(Unavailable::TimedOut));
    db.gate.open();
    assert_eq!(now(db.timed(2)), Ok(Some(1)));
}

#[test]
fn on_the_system_clock_a_timeout_needs_no_runtime_and_reaches_the_fallback() {
    let db = Db { cache: Cache::new(), ..Db::new() };
    db.gate.close();
    let answer = without_hanging(move || futures::executor::block_on(db.with_a_foreign_error(1)));
    assert_eq!(answer.unwrap_err().to_string(), "the load timed out");
}
