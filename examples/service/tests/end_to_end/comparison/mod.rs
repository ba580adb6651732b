//! Random traffic on cached instances, compared with an uncached one over the same database.
//!
//! `SHOP_SECONDS` makes each run longer, with longer outages. `SHOP_SEED` repeats a run's random
//! choices, though not its timing.

mod owner;
mod quiet;
mod traffic;

use std::env;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, RwLock};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;
use tempfile::TempDir;

use self::owner::Owner;
use self::traffic::Traffic;
use crate::support::{Postgres, RedisServer, Shop, eventually};

/// The feed's default. Without a feed, it is ample for a message through Redis.
const MAX_LAG: Duration = Duration::from_secs(5);
/// The cache's default.
const SETTLE: Duration = Duration::from_secs(2);
const SHOPS: usize = 3;
const READERS: usize = 2;

struct World {
    cached: Vec<Shop>,
    uncached: Shop,
    /// Locked for writing while it is down.
    postgres: Option<RwLock<Postgres>>,
    hot_paths: [Mutex<Vec<String>>; SHOPS],
    tally: Tally,
    started: Instant,
    is_over: AtomicBool,
}

#[derive(Debug, Default)]
struct Tally {
    comparisons: AtomicU64,
    /// The comparisons that had to be right at the first try.
    without_excuse: AtomicU64,
    /// Old answers within the bounds.
    late_answers: AtomicU64,
    writes: AtomicU64,
    psql_writes: AtomicU64,
    hang_ups: AtomicU64,
}

/// Ends the run, also when its thread panics.
struct Ending<'a>(&'a World);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

impl World {
    /// `caching` has each instance's `CACHE`. No row expires within a run.
    fn new(caching: &[&str], database_url: &str, variables: &[(&str, &str)]) -> Self {
        let database = ("DATABASE_URL", database_url);
        let lives = [database, ("CACHE_TTL", "3600"), ("GUARD_PERIOD", "2")];
        let start = |&caching| Shop::start(&[&lives, variables, &[("CACHE", caching)]].concat());
        Self {
            cached: caching.iter().map(start).collect(),
            uncached: Shop::start(&[database, ("CACHE", "off")]),
            postgres: None,
            hot_paths: Default::default(),
            tally: Tally::default(),
            started: Instant::now(),
            is_over: AtomicBool::new(false),
        }
    }

    /// Keeps the traffic going for as long as `conduct` runs.
    fn run(&self, conduct: impl FnOnce(&mut Rng)) {
        let seed = setting("SHOP_SEED").unwrap_or_else(|| fastrand::u64(..));
        println!("SHOP_SEED={seed}");
        let mut rng = Rng::with_seed(seed);
        thread::scope(|scope| {
            for index in 0..SHOPS {
                let traffic = Traffic::new(101 + index as i64, rng.fork());
                let mut owner = Owner::new(self, index, traffic);
                scope.spawn(move || self.repeat(|| owner.step()));
            }
            for _ in 0..READERS {
                let mut rng = rng.fork();
                scope.spawn(move || self.repeat(|| self.read_unchecked(&mut rng)));
            }
            let _ending = Ending(self);
            conduct(&mut rng);
        });
        println!("{:?}, {} hits", self.tally, self.metric("hits_total"));
        let Tally { comparisons, without_excuse, hang_ups, .. } = &self.tally;
        assert!(self.metric("hits_total") > 0 && hang_ups.load(Relaxed) > 0);
        assert!(without_excuse.load(Relaxed) > comparisons.load(Relaxed) / 3);
    }

    fn repeat(&self, mut step: impl FnMut()) {
        let _ending = Ending(self);
        while !self.is_over.load(Relaxed) {
            step();
        }
    }

    /// Keeps loads racing with the writes, and abandons some.
    fn read_unchecked(&self, rng: &mut Rng) {
        let shop = &self.cached[rng.usize(..self.cached.len())];
        let hot = &self.hot_paths[rng.usize(..SHOPS)];
        let path = rng.choice(hot.lock().unwrap().iter()).cloned();
        let _abandoned = match path {
            Some(path) if rng.u8(..10) == 0 => Some(shop.begin("GET", &path, &Value::Null)),
            Some(path) => {
                shop.get(&path);
                None
            }
            None => None,
        };
        sleep(Duration::from_millis(4));
    }

    /// Counts writes rather than time, so that a busy machine checks no less.
    fn let_pass(&self, writes: u64) {
        for _ in 0..writes {
            let before = self.tally.writes.load(Relaxed);
            eventually("a write succeeds", || {
                self.is_over.load(Relaxed) || self.tally.writes.load(Relaxed) > before
            });
        }
    }

    fn has_time_left(&self) -> bool {
        let length = Duration::from_secs(setting("SHOP_SECONDS").unwrap_or(0));
        self.started.elapsed() < length && !self.is_over.load(Relaxed)
    }

    fn psql(&self, sql: &str) {
        self.postgres.as_ref().expect("PostgreSQL").read().unwrap().run(sql);
    }

    /// A request that failed or was abandoned may have left its commit under way.
    fn wait_for_commits(&self) {
        if self.postgres.is_some() {
            self.psql(
                "DO $$ DECLARE latest xid8 := pg_current_xact_id(); BEGIN
                     COMMIT;
                     WHILE pg_snapshot_xmin(pg_current_snapshot()) <= latest LOOP
                         PERFORM pg_sleep(0.002);
                         COMMIT;
                     END LOOP;
                 END $$",
            );
        } else {
            // SQLite has one writer at a time.
            eventually("a write is let in", || self.uncached.update(1, "item-1", 1).status == 200);
        }
    }

    fn metric(&self, name: &str) -> u64 {
        self.cached.iter().map(|shop| shop.metric(name)).sum()
    }
}

fn setting(name: &str) -> Option<u64> {
    let value = env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// Restarts each server under traffic. Further rounds also crash or freeze them, for longer.
fn through_restarts(caching: &str) -> (World, RedisServer) {
    let (postgres, mut redis) = (Postgres::start(), RedisServer::start());
    let mut world = World::new(&[caching; 2], &postgres.url(), &[("REDIS_URL", &redis.url())]);
    world.postgres = Some(RwLock::new(postgres));
    let postgres = world.postgres.as_ref().unwrap();
    world.run(|rng| {
        for round in (0..).take_while(|&round| round == 0 || world.has_time_left()) {
            let mut outage = |server| {
                println!("{:?} {server} is out", world.started.elapsed());
                sleep(Duration::from_millis(rng.u64(..if round == 0 { 500 } else { 8000 })));
            };
            world.let_pass(20);
            if round % 3 == 2 {
                redis.freeze();
                outage("Redis");
                redis.thaw();
            } else {
                redis.kill();
                outage("Redis");
                redis.restart();
            }
            world.let_pass(20);
            let mut server = postgres.write().unwrap();
            if round % 2 == 0 {
                server.stop()
            } else {
                server.kill()
            }
            outage("PostgreSQL");
            server.restart();
            drop(server);
        }
        // A restart writes everything, which for a while explains any difference to the audit.
        world.let_pass(5);
        sleep(2 * SETTLE + Duration::from_secs(1));
        world.let_pass(20);
    });
    assert!(world.tally.psql_writes.load(Relaxed) > 0);
    (world, redis)
}

#[test]
fn two_instances_on_postgres_answer_as_an_uncached_one_does() {
    through_restarts("on");
}

/// It needs a run of its own, because an audited hit is answered by the database.
#[test]
fn a_full_audit_finds_no_mismatch() {
    // An instance that is cut off counts no mismatch.
    let (world, _redis) = through_restarts("audit");
    quiet::write_once_to_each_shop(&world.cached[0]);
    // A difference counts once no write has explained it for this long.
    sleep(MAX_LAG + Duration::from_secs(1));
    let [audits, differences] =
        ["audits_total", "audit_differences_total"].map(|it| world.metric(it));
    println!("{audits} audits, {differences} differences");
    assert!(audits > 0);
    assert_eq!(world.metric("audit_unchecked_total"), 0);
    assert_eq!(world.metric("audit_mismatches_total"), 0);
}

/// Shows that the test above could fail: on SQLite, nothing tells of another program's write.
#[test]
fn a_full_audit_finds_a_write_that_the_cache_was_not_told_of() {
    let directory = TempDir::new().unwrap();
    let world = World::new(&["audit"], &sqlite_url(&directory), &[]);
    assert_eq!(world.cached[0].price(7), Ok(7));
    assert_eq!(world.uncached.update(7, "item-7", 100).status, 200);
    assert_eq!(world.cached[0].price(7), Ok(100));
    eventually("the mismatch is counted", || world.metric("audit_mismatches_total") == 1);
}

#[test]
fn one_instance_on_sqlite_answers_as_an_uncached_one_does() {
    on_sqlite(1, &[]);
}

#[test]
fn two_instances_on_sqlite_and_redis_answer_as_an_uncached_one_does() {
    let redis = RedisServer::start();
    // Without a feed, nothing bounds an instance that takes a slow Redis for a dead one.
    on_sqlite(2, &[("REDIS_URL", &format!("{}?timeout_ms=5000", redis.url()))]);
}

fn on_sqlite(instances: usize, variables: &[(&str, &str)]) {
    let directory = TempDir::new().unwrap();
    let world = World::new(&vec!["on"; instances], &sqlite_url(&directory), variables);
    world.run(|_| {
        world.let_pass(300);
        while world.has_time_left() {
            world.let_pass(10);
        }
    });
}

fn sqlite_url(directory: &TempDir) -> String {
    format!("sqlite://{}/shop.db?mode=rwc", directory.path().display())
}
