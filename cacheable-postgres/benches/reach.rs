//! Measures the feed against a server of its own on loopback, without `fsync`. It takes two minutes.

#[path = "../../tests/support/postgres_server.rs"]
mod postgres_server;

use std::time::{Duration, Instant};
use std::{fs, thread};

use cacheable_postgres::Feed;
use cacheable_runtime::{Cache, Table, cacheable};
use postgres::{Client, NoTls};
use postgres_server::Postgres;

const KEYS: i32 = 10_000;
const WRITERS: usize = 4;
const READ: &str = "SELECT n FROM items WHERE id = $1";
const WRITE: &str = "UPDATE items SET n = n + 1 WHERE id = $1";

#[derive(Table)]
#[table(name = "items", by(id))]
struct Item {
    id: i32,
}

#[cacheable(cache = cache, skip(cache, db), reads(Item { id }), ttl = "1h", capacity = 100_000)]
fn item(cache: &Cache, db: &mut Client, id: i32) -> i64 {
    db.query_one(READ, &[&id]).unwrap().get(0)
}

/// Stays fresh by expiring. Only its loads are counted, so it needs no query.
struct Poller {
    cache: Cache,
    ttl: Duration,
}

impl Poller {
    #[cacheable(reads(), ttl = self.ttl, jitter = "0s", capacity = 100_000)]
    fn item(&self, id: i32) -> i32 {
        id
    }
}

fn connect(url: &str) -> Client {
    Client::connect(url, NoTls).unwrap()
}

fn database(server: &Postgres, rows: i32) -> String {
    let url = server.create_database();
    let schema = format!(
        "CREATE TABLE items (id int PRIMARY KEY, n bigint);
         INSERT INTO items SELECT generate_series(0, {rows} - 1), 0; ANALYZE items;
         CREATE PUBLICATION cacheable FOR TABLE items"
    );
    server.run_at(&url, &schema);
    url
}

/// A cache that holds every key.
fn fed(url: &str, settle: Option<Duration>) -> (Feed, Cache) {
    let feed = Feed::open(url).unwrap().table::<Item>();
    let builder = Cache::builder().feed(&feed);
    let cache = settle.into_iter().fold(builder, |it, settle| it.settle(settle)).build();
    feed.catch_up().wait().unwrap();
    // What is loaded while the first gap settles would be loaded again.
    thread::sleep(settle.unwrap_or(Duration::from_millis(2_100)));
    let mut db = connect(url);
    (0..KEYS).for_each(|id| _ = item(&cache, &mut db, id));
    (feed, cache)
}

fn time(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// Returns the 99th percentile.
fn percentiles(what: &str, mut times: Vec<Duration>) -> Duration {
    times.sort();
    let [p50, p99] = [50, 99].map(|share| times[times.len() * share / 100]);
    println!("| {what} | p50 {p50:.2?}, p99 {p99:.2?} |");
    p99
}

fn latency(server: &Postgres) -> Duration {
    let url = database(server, KEYS);
    let ((feed, cache), mut db) = (fed(&url, Some(Duration::ZERO)), connect(&url));
    let mut commit = |id: i32| {
        thread::sleep(Duration::from_micros(fastrand::u64(0..4_000)));
        assert!(item_cache(&cache).peek(id).is_some());
        db.execute(WRITE, &[&id]).unwrap();
    };
    let unasked = (0..2_000).map(|id| {
        commit(id);
        time(|| {
            while item_cache(&cache).peek(id).is_some() {
                thread::sleep(Duration::from_micros(20));
            }
        })
    });
    let p99 = percentiles("A commit reaches the cache", unasked.collect());
    let asked = (2_000..3_000).map(|id| {
        commit(id);
        time(|| feed.catch_up().wait().unwrap())
    });
    percentiles("`catch_up` after a commit", asked.collect());
    p99
}

/// Each mark reads the catalogs of every partition.
fn many_partitions(server: &Postgres) {
    let url = server.create_database();
    let partitions = (0..200).map(|at| {
        format!(
            "CREATE TABLE p{at} PARTITION OF items FOR VALUES WITH (MODULUS 200, REMAINDER {at});"
        )
    });
    let schema = format!(
        "CREATE TABLE items (id int PRIMARY KEY) PARTITION BY HASH (id); {}
         CREATE PUBLICATION cacheable FOR TABLE items",
        String::from_iter(partitions)
    );
    server.run_at(&url, &schema);
    let feed = Feed::open(&url).unwrap().table::<Item>();
    let _cache = Cache::builder().feed(&feed).build();
    let times = (0..300).map(|_| time(|| feed.catch_up().wait().unwrap()));
    percentiles("`catch_up` with 200 partitions", times.collect());
}

fn large_update(server: &Postgres) {
    const ROWS: i32 = 1_000_000;
    let url = database(server, ROWS);
    let (feed, cache) = fed(&url, Some(Duration::ZERO));
    let update = time(|| drop(server.run_at(&url, "UPDATE items SET n = n + 1")));
    let applied = time(|| feed.catch_up_within(Duration::from_secs(120)).wait().unwrap());
    assert_eq!(item(&cache, &mut connect(&url), 0), 1);
    let rate = f64::from(ROWS) / applied.as_secs_f64();
    println!(
        "| An update of {ROWS} rows | ran for {update:.2?}, applied {applied:.2?} later: {rate:.0} rows/s |"
    );
    server.run_at(&url, "DROP TABLE items");
    server.run("CHECKPOINT");
}

/// Commits a second, and the microseconds of CPU that the writers' own backends take for each.
fn flat_out(url: &str) -> [f64; 2] {
    const LENGTH: Duration = Duration::from_secs(2);
    let writer = || {
        let mut db = connect(url);
        let pid: i32 = db.query_one("SELECT pg_backend_pid()", &[]).unwrap().get(0);
        let cpu = || {
            let stat = fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
            stat.split(' ').next()?.parse::<f64>().ok()
        };
        let (write, before, started) = (db.prepare(WRITE).unwrap(), cpu(), Instant::now());
        let mut commits = 0.0;
        while started.elapsed() < LENGTH {
            db.execute(&write, &[&fastrand::i32(0..KEYS)]).unwrap();
            commits += 1.0;
        }
        (commits, cpu().zip(before).map_or(f64::NAN, |(after, before)| after - before))
    };
    let all = thread::scope(|scope| {
        [(); WRITERS].map(|()| scope.spawn(writer)).map(|it| it.join().unwrap())
    });
    let (commits, nanos) = all.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    [commits / LENGTH.as_secs_f64(), nanos / commits / 1e3]
}

fn cost_to_writers(server: &Postgres) {
    let plain = Postgres::with("wal_level = replica");
    let (plain_url, url) = (database(&plain, KEYS), database(server, KEYS));
    let mut lag = Duration::ZERO;
    // In turns, so that a change in the machine's load falls on all three.
    let rounds = [(); 5].map(|()| {
        let without = [flat_out(&plain_url), flat_out(&url)];
        let (feed, _cache) = fed(&url, Some(Duration::ZERO));
        let with = flat_out(&url);
        lag = lag.max(time(|| feed.catch_up().wait().unwrap()));
        [without[0], without[1], with]
    });
    let cases = ["`wal_level = replica`", "`wal_level = logical`", "with the feed"];
    for (case, name) in cases.into_iter().enumerate() {
        let [rates, cpu] = [0, 1].map(|figure| {
            let mut all = rounds.map(|round| round[case][figure]);
            all.sort_by(f64::total_cmp);
            all
        });
        let [least, _, median, _, most] = rates;
        println!(
            "| {WRITERS} writers flat out, {name} | {median:.0} commits/s ({least:.0} to {most:.0}), \
             {:.1} µs of their backends' CPU each |",
            cpu[2]
        );
    }
    println!("| The feed's lag when they stop | {lag:.2?} at most |");
}

fn equal_freshness(server: &Postgres, p99: Duration) {
    const CALLS_PER_MILLISECOND: u64 = 10;
    const MILLISECONDS: u64 = 20_000;
    let url = database(server, KEYS);
    let ((feed, cache), mut db) = (fed(&url, None), connect(&url));
    let ttls = [p99, Duration::from_secs(1), Duration::from_secs(5)];
    let pollers = ttls.map(|ttl| Poller { cache: Cache::new(), ttl });
    let weights = (1..=KEYS).scan(0.0, |sum, rank| {
        *sum += 1.0 / f64::from(rank);
        Some(*sum)
    });
    let weights: Vec<f64> = weights.collect();
    let zipf = || {
        let point = fastrand::f64() * weights[weights.len() - 1];
        weights.partition_point(|&sum| sum < point) as i32
    };

    let (started, mut reads, mut writes) = (Instant::now(), 0, 0);
    for tick in 0..MILLISECONDS {
        thread::sleep(Duration::from_millis(tick).saturating_sub(started.elapsed()));
        for _ in 0..CALLS_PER_MILLISECOND {
            let id = zipf();
            if fastrand::u8(0..100) == 0 {
                writes += db.execute(WRITE, &[&id]).unwrap();
            } else {
                item(&cache, &mut db, id);
                pollers.iter().for_each(|poller| _ = poller.item(id));
                reads += 1;
            }
        }
    }
    let loads = item_cache(&cache).stats().loads - KEYS as u64;
    // A session reports its statistics when it ends.
    drop((feed, cache, db));
    thread::sleep(Duration::from_secs(1));
    let count = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()";
    let transactions: u64 = server.run_at(&url, count).parse().unwrap();
    // The client prepares each statement in a transaction of its own.
    let own = transactions.saturating_sub(2 * (KEYS as u64 + loads + writes));
    println!(
        "| Zipf over {KEYS} keys, {reads} reads and {writes} writes in {} s | {loads} loads, and {own} \
         queries by the feed |",
        MILLISECONDS / 1_000
    );
    for poller in pollers {
        let polls = poller.item_cache().stats().loads;
        let [all, reads] = [loads + own, loads].map(|ours| polls as f64 / ours as f64);
        println!(
            "| The same with a `ttl` of {:.2?} | {polls} loads: {reads:.1} times the loads, {all:.1} \
             times all queries |",
            poller.ttl
        );
    }
}

fn main() {
    let server = Postgres::with("autovacuum = off");
    println!("| Work | Result |\n|---|---|");
    let p99 = latency(&server);
    many_partitions(&server);
    cost_to_writers(&server);
    equal_freshness(&server, p99);
    large_update(&server);
}
