//! Writers that tell the cache nothing, against readers that check it, while things are killed.
//!
//! Each row has a counter that only grows. A check reads the counters from the server, catches up,
//! and then must get no lower one from the cache. `COMPARISONS=1000000` makes it a long run.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use cacheable_postgres::Feed;
use cacheable_runtime::{Cache, Redis, Table, cacheable};
use postgres::types::Type;
use postgres::{Client, Error, NoTls};

use crate::postgres_server::Postgres;
use crate::redis_server::{RedisServer, eventually};

const ROWS: i32 = 200;
const KILLS_PER_MILLION: u64 = 40;

#[derive(Table)]
#[table(name = "counters", by(id, shelf))]
struct Counter {
    id: i32,
    shelf: i32,
}

#[cacheable(cache = cache, skip(cache, db), reads(Counter { id }), ttl = "1h", remote = "counter")]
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

struct Node {
    feed: Feed,
    cache: Cache,
}

impl Node {
    fn new(url: &str, redis: Option<&Redis>) -> Arc<Self> {
        let feed = Feed::open(url).unwrap().table::<Counter>();
        // Settling would hide a missed change.
        let builder = Cache::builder().feed(&feed).settle(Duration::ZERO);
        let cache = match redis {
            Some(redis) => builder.redis(redis, "counters").build(),
            None => builder.build(),
        };
        Arc::new(Self { feed, cache })
    }

    fn is_reader(&self) -> bool {
        self.feed.as_ref().is_reader()
    }

    fn hits(&self) -> u64 {
        self.cache.stats().iter().map(|(_, stats)| stats.hits + stats.remote_hits).sum()
    }
}

fn server_with_counters() -> Postgres {
    let server = Postgres::start();
    server.run(&format!(
        "CREATE TABLE counters (id int PRIMARY KEY, shelf int, n bigint);
         ALTER TABLE counters REPLICA IDENTITY FULL; CREATE PUBLICATION cacheable FOR TABLE counters;
         INSERT INTO counters SELECT id, id / 10, 0 FROM generate_series(0, {ROWS} - 1) id"
    ));
    server
}

fn open(redis: &RedisServer) -> Redis {
    Redis::open(&format!("{}?timeout_ms=5000", redis.url())).unwrap()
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
        // So that most reads are hits, which are what can be wrong.
        if self.commits.load(Relaxed) * 10 > self.comparisons.load(Relaxed) {
            thread::sleep(Duration::from_millis(1));
            return Ok(());
        }
        let (id, shelf) = (fastrand::i32(0..ROWS), fastrand::i32(0..ROWS / 10));
        db.batch_execute(&match fastrand::u8(0..4) {
            0 => format!(
                "WITH old AS (DELETE FROM counters WHERE id = {id} RETURNING n)
                 INSERT INTO counters SELECT {id}, {shelf}, n + 1 FROM old"
            ),
            _ => format!("UPDATE counters SET n = n + 1, shelf = {shelf} WHERE id = {id}"),
        })?;
        self.commits.fetch_add(1, Relaxed);
        Ok(())
    }

    fn check(&self, Node { feed, cache }: &Node, db: &mut Client) -> Result<(), Error> {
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

fn stress(nodes: usize, redis: Option<&Redis>) {
    let wanted = env::var("COMPARISONS").map_or(20_000, |number| number.parse().unwrap());
    let kills = (wanted * KILLS_PER_MILLION / 1_000_000).max(4);
    let mut server = server_with_counters();
    let (url, run, mut hits) = (server.url(), Run::default(), 0);
    let nodes = Mutex::new(Vec::from_iter((0..nodes).map(|_| Node::new(&url, redis))));
    let any_node = || fastrand::choice(nodes.lock().unwrap().iter()).cloned().unwrap();

    thread::scope(|scope| {
        let _end = End(&run);
        for _ in 0..2 {
            scope.spawn(|| run.repeat(&url, |db| run.write(db)));
            scope.spawn(|| run.repeat(&url, |db| run.check(&any_node(), db)));
        }
        let terminate = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                         WHERE application_name = 'cacheable' AND backend_type";
        for stage in 0..=kills {
            let goal = wanted * (stage + 1) / (kills + 1);
            eventually("the checks go on", || run.comparisons.load(Relaxed) >= goal);
            match stage % 4 {
                _ if stage == kills => {}
                0 => drop(server.run(&format!("{terminate} = 'walsender'"))),
                1 => drop(server.run(&format!("{terminate} = 'client backend'"))),
                2 => {
                    server.kill();
                    server.restart();
                }
                _ => {
                    for reader in nodes.lock().unwrap().iter_mut().filter(|it| it.is_reader()) {
                        hits += std::mem::replace(reader, Node::new(&url, redis)).hits();
                    }
                }
            }
        }
    });

    let (comparisons, commits) = (run.comparisons.into_inner(), run.commits.into_inner());
    hits += nodes.lock().unwrap().iter().map(|node| node.hits()).sum::<u64>();
    println!("{comparisons} comparisons, {hits} hits, {commits} commits, {kills} kills");
    assert_eq!(run.wrong.into_inner().unwrap(), [""; 0]);
    assert!(commits > 20 && hits > comparisons / 10, "the run proved little");
}

#[test]
fn no_read_after_catch_up_is_older_than_a_commit_before_it() {
    stress(1, None);
}

#[test]
fn nor_is_one_on_any_node_of_a_fleet() {
    let redis = RedisServer::start();
    stress(3, Some(&open(&redis)));
}

#[test]
fn fifty_nodes_need_one_slot() {
    let (server, redis) = (server_with_counters(), RedisServer::start());
    let (url, redis) = (server.url(), open(&redis));
    let nodes = Vec::from_iter((0..50).map(|_| Node::new(&url, Some(&redis))));
    let mut db = Client::connect(&url, NoTls).unwrap();
    for version in 0..2 {
        for node in &nodes {
            node.feed.catch_up().wait().unwrap();
            assert_eq!(counter(&node.cache, &mut db, 1).unwrap(), version);
        }
        server.run("UPDATE counters SET n = n + 1");
    }
    assert_eq!(db.query("SELECT FROM pg_replication_slots", &[]).unwrap().len(), 1);
}

#[test]
fn a_long_transaction_keeps_one_reader_waiting_without_a_slot() {
    let (server, redis) = (server_with_counters(), RedisServer::start());
    let (url, redis) = (server.url(), open(&redis));
    let [mut db, mut long] = [(); 2].map(|()| Client::connect(&url, NoTls).unwrap());
    long.batch_execute("BEGIN; UPDATE counters SET n = 1").unwrap();
    let feed = Feed::open(&url).unwrap().table::<Counter>().max_lag(Duration::from_secs(1));
    let _cache = Cache::builder().feed(&feed).redis(&redis, "counters").build();
    let is_waiting = || feed.problems().iter().any(|it| it.to_string().contains("backend_xid"));
    eventually("it says why it waits", is_waiting);
    assert!(feed.catch_up_within(Duration::from_secs(3)).wait().is_err() && is_waiting());
    assert_eq!(db.query("SELECT FROM pg_replication_slots", &[]).unwrap().len(), 0);
    long.batch_execute("COMMIT").unwrap();
    feed.catch_up().wait().unwrap();
}
