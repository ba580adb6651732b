//! Writers that tell the cache nothing, against readers that check it, while things are killed.
//!
//! Each row has a counter that only grows. A check reads the counters from the server, catches up,
//! and then must get no lower one from the cache. `COMPARISONS=1000000` makes it a long run.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, thread};

use cacheable_postgres::Feed;
use cacheable_runtime::{Cache, Table, cacheable};
use postgres::types::Type;
use postgres::{Client, Error, NoTls};

use crate::blog::cache_with;
use crate::postgres_server::Postgres;
use crate::wait::eventually;

const ROWS: i32 = 200;
const KILLS_PER_MILLION: u64 = 40;

#[derive(Table)]
#[table(name = "counters", by(id, shelf))]
struct Counter {
    id: i32,
    shelf: i32,
}

#[cacheable(cache = cache, skip(cache, db), reads(Counter { id }), ttl = "1h")]
fn counter(cache: &Cache, db: &mut Client, id: i32) -> Result<i64, Error> {
    Ok(db.query_typed("SELECT n FROM counters WHERE id = $1", &[(&id, Type::INT4)])?[0].get(0))
}

/// Rows move between shelves, so this one shrinks too.
#[cacheable(cache = cache, skip(cache, db), reads(Counter { shelf }), ttl = "1h")]
fn on_shelf(cache: &Cache, db: &mut Client, shelf: i32) -> Result<Vec<(i32, i64)>, Error> {
    let rows =
        db.query_typed("SELECT id, n FROM counters WHERE shelf = $1", &[(&shelf, Type::INT4)])?;
    Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
}

#[derive(Default)]
struct Run {
    is_over: AtomicBool,
    comparisons: AtomicU64,
    commits: AtomicU64,
    wrong: Mutex<Vec<String>>,
}

impl Run {
    /// Repeats a step until the run is over, on a new connection after each error.
    fn repeat(&self, url: &str, mut step: impl FnMut(&mut Client) -> Result<(), Error>) {
        let mut connected = None;
        while !self.is_over.load(Relaxed) {
            let db = connected.take().map_or_else(|| Client::connect(url, NoTls), Ok);
            match db.and_then(|mut db| step(&mut db).map(|()| db)) {
                Ok(db) => connected = Some(db),
                Err(_) => thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    fn write(&self, db: &mut Client) -> Result<(), Error> {
        let (id, shelf) = (fastrand::i32(0..ROWS), fastrand::i32(0..ROWS / 10));
        db.batch_execute(&match fastrand::u8(0..4) {
            0 => format!(
                "WITH old AS (DELETE FROM counters WHERE id = {id} RETURNING n)
                 INSERT INTO counters SELECT {id}, {shelf}, n + 1 FROM old"
            ),
            _ => format!("UPDATE counters SET n = n + 1, shelf = {shelf} WHERE id = {id}"),
        })?;
        self.commits.fetch_add(1, Relaxed);
        // So that most reads are hits, which are what can be wrong.
        thread::sleep(Duration::from_millis(1));
        Ok(())
    }

    fn check(&self, feed: &Feed, cache: &Cache, db: &mut Client) -> Result<(), Error> {
        let rows = db.query("SELECT n FROM counters ORDER BY id", &[])?;
        if feed.catch_up().wait().is_err() {
            return Ok(());
        }
        let compare = |id: i32, cached: i64| {
            let committed: i64 = rows[id as usize].get(0);
            if cached < committed {
                self.wrong.lock().unwrap().push(format!("row {id}: {cached} after {committed}"));
            }
        };
        for id in 0..ROWS {
            compare(id, counter(cache, db, id)?);
            self.comparisons.fetch_add(1, Relaxed);
        }
        for shelf in 0..ROWS / 10 {
            on_shelf(cache, db, shelf)?.into_iter().for_each(|(id, cached)| compare(id, cached));
            self.comparisons.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}

/// Ends the other threads, also if this one panics.
struct End<'a>(&'a Run);

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

#[test]
fn no_read_after_catch_up_is_older_than_a_commit_before_it() {
    let wanted = env::var("COMPARISONS").map_or(20_000, |number| number.parse().unwrap());
    let kills = (wanted * KILLS_PER_MILLION / 1_000_000).max(3);
    let mut server = Postgres::start();
    server.run(&format!(
        "CREATE TABLE counters (id int PRIMARY KEY, shelf int, n bigint);
         ALTER TABLE counters REPLICA IDENTITY FULL; CREATE PUBLICATION cacheable FOR TABLE counters;
         INSERT INTO counters SELECT id, id / 10, 0 FROM generate_series(0, {ROWS} - 1) id"
    ));
    let (url, run) = (server.url(), Run::default());
    let feed = Feed::open(&url).unwrap().table::<Counter>();
    let cache = cache_with(&feed);

    thread::scope(|scope| {
        let _end = End(&run);
        for _ in 0..2 {
            scope.spawn(|| run.repeat(&url, |db| run.write(db)));
            scope.spawn(|| run.repeat(&url, |db| run.check(&feed, &cache, db)));
        }
        let terminate = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                         WHERE application_name = 'cacheable' AND backend_type";
        for stage in 0..=kills {
            let goal = wanted * (stage + 1) / (kills + 1);
            eventually("the checks go on", || run.comparisons.load(Relaxed) >= goal);
            match stage % 3 {
                _ if stage == kills => {}
                0 => drop(server.run(&format!("{terminate} = 'walsender'"))),
                1 => drop(server.run(&format!("{terminate} = 'client backend'"))),
                _ => {
                    server.kill();
                    server.restart();
                }
            }
        }
    });

    let (comparisons, commits) = (run.comparisons.into_inner(), run.commits.into_inner());
    let loads = counter_cache(&cache).stats().loads + on_shelf_cache(&cache).stats().loads;
    println!("{comparisons} comparisons, {loads} loads, {commits} commits, {kills} kills");
    assert_eq!(run.wrong.into_inner().unwrap(), [""; 0]);
    assert!(commits > 20 && loads < comparisons * 9 / 10, "the run proved little");
}
