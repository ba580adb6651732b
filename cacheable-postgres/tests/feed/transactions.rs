//! Changes are passed on once they are visible, and no sooner.

use std::thread;

use crate::blog::{Blog, connect, schema};
use crate::postgres_server::Postgres;
use crate::redis_server::eventually;

#[test]
fn a_commit_that_waits_for_a_standby_is_passed_on_when_it_becomes_visible() {
    let server = Postgres::with("synchronous_standby_names = absent\nsynchronous_commit = local");
    let blog = Blog::on(&server, &schema(""), |feed| feed).caught_up();
    let mut writer = connect(&blog.url);
    let stalled = "SET synchronous_commit = on; UPDATE posts SET title = 'new' WHERE id = 1";
    let writer = thread::spawn(move || writer.batch_execute(stalled));
    let waiting = "pg_stat_activity WHERE wait_event = 'SyncRep'";
    eventually("the commit stalls", || blog.count(waiting, &[]) == 1);

    // A later commit has been through the stream, so the stalled one has too.
    assert_eq!(blog.title(2), "two");
    blog.write("UPDATE posts SET title = 'later' WHERE id = 2");
    assert_eq!([blog.title(1), blog.title(2)], ["one", "later"]);
    assert!(blog.is_cached(|| blog.title(1)));

    server.run(&format!("SELECT pg_cancel_backend(pid) FROM {waiting}"));
    writer.join().unwrap().unwrap();
    blog.catch_up();
    assert_eq!(blog.title(1), "new");
    assert!(blog.is_cached(|| blog.title(2)));
}

#[test]
fn prepared_transactions_and_savepoints_count_when_they_commit() {
    let server = Postgres::with("max_prepared_transactions = 1");
    let blog = Blog::on(&server, &schema(""), |feed| feed).caught_up();
    blog.write(
        "BEGIN; SAVEPOINT a; UPDATE posts SET title = 'new' WHERE id = 1;
         SAVEPOINT b; DELETE FROM posts; ROLLBACK TO b; PREPARE TRANSACTION 'p'",
    );
    assert_eq!([blog.title(1), blog.title(2)], ["one", "two"]);
    blog.write("COMMIT PREPARED 'p'");
    assert_eq!(blog.title(1), "new");
    assert!(blog.is_cached(|| blog.title(2)));
}
