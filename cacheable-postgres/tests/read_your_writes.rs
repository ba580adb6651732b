//! `#[cache_transaction]` waits for every feed in the process, so this has a process of its own.

#[allow(dead_code, reason = "only some of it is used here")]
#[path = "feed/blog.rs"]
mod blog;
#[path = "../../tests/support/postgres_server.rs"]
mod postgres_server;

use std::thread;
use std::time::{Duration, Instant};

use blog::{Blog, schema};
use cacheable_runtime::cache_transaction;
use postgres_server::Postgres;

#[cache_transaction]
fn rename(blog: &Blog, id: i64, title: &str) {
    blog.run(&format!("BEGIN; UPDATE posts SET title = '{title}' WHERE id = {id}; COMMIT"));
}

#[test]
fn a_transaction_without_targets_is_read_back_even_if_its_commit_is_asynchronous() {
    // Left to itself, the server would take 10 s to flush such a commit and stream it.
    let server = Postgres::with("wal_writer_delay = 10s");
    let blog = Blog::on(&server, &schema(""), |feed| feed).caught_up();
    blog.title(3);
    let started = Instant::now();
    for mode in ["on", "off"] {
        blog.run(&format!("SET synchronous_commit = {mode}"));
        thread::scope(|scope| {
            for id in [1, 2] {
                let blog = &blog;
                scope.spawn(move || {
                    for round in 0..200 {
                        rename(blog, id, &format!("{mode} {round}"));
                        assert_eq!(blog.title(id), format!("{mode} {round}"));
                    }
                });
            }
        });
    }
    assert!(started.elapsed() < Duration::from_secs(20));
    assert!(blog.is_cached(|| blog.title(3)), "a wait ended in a gap");
}
