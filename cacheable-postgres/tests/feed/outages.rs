//! What holds while the feed is cut off, and afterwards.

use std::thread;
use std::time::Duration;

use cacheable_postgres::{Feed, ProblemKind};

use crate::blog::{Blog, cache_with, connect, schema};
use crate::postgres_server::Postgres;
use crate::redis_server::eventually;

const MAX_LAG: Duration = Duration::from_secs(1);

fn blog_on(server: &Postgres) -> Blog {
    Blog::on(server, &schema(""), |feed| feed.max_lag(MAX_LAG)).caught_up()
}

#[test]
fn a_lost_slot_is_a_gap_once_there_is_a_new_one() {
    let server = Postgres::start();
    let blog = Blog::on(&server, &schema(""), |feed| feed.max_lag(MAX_LAG * 600)).caught_up();
    assert_eq!([blog.title(1), blog.title(2)], ["one", "two"]);
    // An open transaction keeps the next slot from being made.
    let mut other = connect(&blog.url);
    other.batch_execute("BEGIN; UPDATE posts SET title = 'missed' WHERE id = 1").unwrap();
    server.run("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
    let says_why =
        |feed: &Feed| feed.problems().iter().any(|it| it.to_string().contains("slot waits"));
    eventually("it says what it waits for", || says_why(&blog.feed));
    assert!(blog.is_cached(|| blog.title(1)));

    other.batch_execute("COMMIT").unwrap();
    blog.catch_up();
    assert_eq!((blog.title(1), blog.feed.problems()), ("missed".into(), vec![]));
    assert!(!blog.is_cached(|| blog.title(2)));
}

#[test]
fn nothing_is_fresh_for_longer_than_max_lag_while_the_server_is_frozen() {
    let server = Postgres::start();
    let blog = blog_on(&server);
    blog.title(1);
    thread::sleep(MAX_LAG * 3 / 2);
    assert!(blog.find_cache().peek(1).is_some());

    server.freeze();
    let problem = blog.feed.catch_up_within(MAX_LAG).wait().unwrap_err();
    assert_eq!(blog.find_cache().peek(1), None);
    assert_eq!((problem.kind(), blog.feed.problems()), (ProblemKind::Behind, vec![problem]));

    server.thaw();
    blog.write("UPDATE posts SET title = 'new'");
    assert_eq!(blog.title(1), "new");
    eventually("it is trusted again", || blog.feed.problems().is_empty());
}

#[test]
fn stale_values_cover_a_crash_and_are_dropped_after_it() {
    let mut server = Postgres::start();
    let blog = blog_on(&server);
    blog.title(1);
    server.kill();
    let problem = blog.feed.catch_up_within(MAX_LAG).wait().unwrap_err();
    assert_eq!(problem.kind(), ProblemKind::Connection, "{problem}");
    assert!(!blog.is_cached(|| assert_eq!(blog.title(1), "one")));
    assert!(blog.find(2).is_err());

    server.restart();
    blog.write("UPDATE posts SET title = 'new'");
    assert_eq!(blog.title(1), "new");
}

#[test]
fn the_slot_lets_wal_go_and_an_idle_feed_writes_none() {
    let mut server = Postgres::with("autovacuum = off");
    let blog = blog_on(&server);
    blog.write("CREATE TABLE unpublished AS SELECT generate_series(1, 10000)");
    let written = server.run("SELECT pg_current_wal_lsn()");
    let confirmed = format!("SELECT confirmed_flush_lsn >= '{written}' FROM pg_replication_slots");
    eventually("the slot has moved on", || server.run(&confirmed) == "t");

    let next_xid = || server.run("SELECT pg_snapshot_xmax(pg_current_snapshot())").parse::<u32>();
    let before = next_xid().unwrap();
    (0..100).for_each(|_| blog.catch_up());
    // The server logs a little by itself.
    assert!(next_xid().unwrap() - before < 5);

    let second = Feed::open(&blog.url).unwrap();
    let _cache = cache_with(&second);
    server.restart();
    assert_eq!((blog.feed.catch_up().wait(), second.catch_up().wait()), (Ok(()), Ok(())));
}

#[test]
fn after_a_failover_the_commits_that_were_lost_are_not_served() {
    let mut server = Postgres::start();
    let blog = Blog::on(&server, &schema(""), |feed| feed.max_lag(MAX_LAG * 600)).caught_up();
    server.make_standby();
    blog.write("UPDATE posts SET title = 'lost'");
    assert_eq!(blog.title(1), "lost");

    server.fail_over();
    let says_why =
        |feed: &Feed| feed.problems().iter().any(|it| it.to_string().contains("standby"));
    eventually("it waits for the primary", || says_why(&blog.feed));
    server.run("SELECT pg_promote()");
    blog.catch_up();
    eventually("the client has reconnected", || blog.find(3).is_ok());
    assert_eq!(blog.title(1), "one");
    blog.write("UPDATE posts SET title = 'new' WHERE id = 1");
    assert_eq!(blog.title(1), "new");
}
