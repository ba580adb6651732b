//! A long run of churn, floods, cancellations, patterns, nested calls and short-lived threads, on two
//! nodes over Redis with the PostgreSQL feed.

use std::convert::Infallible;
use std::error::Error;
use std::time::{Duration, Instant};
use std::{fs, thread};

use cacheable_postgres::Feed;
use cacheable_runtime::{
    Cache, Guard, Limits, Redis, Table, cache_evict, cache_transaction, cacheable,
};
use fastrand::Rng;
use futures_util::future::try_join_all;
use postgres::{Client, NoTls};
use tokio::time::{sleep, timeout};

use crate::harness::keys::FIRST_ABSENT;
use crate::harness::origin::Outage;
use crate::harness::postgres_server::Postgres;
use crate::harness::redis_server::RedisServer;
use crate::harness::{runtime, with_commas};
use crate::report::table::show;
use crate::report::{Row, Target, Unit, Who};

const ROWS: u64 = 200_000;
const SAMPLES: u32 = 20;
const QUERY: Duration = Duration::from_millis(2);

/// What is sampled, and how far it may rise and still count as flat.
const GAUGES: [(&str, Unit, f64); 4] = [
    ("Resident memory", Unit::Bytes, 1.1),
    ("Threads", Unit::Count, 1.5),
    ("Redis connections", Unit::Count, 1.0),
    ("Redis memory", Unit::Bytes, 1.25),
];

#[derive(Table)]
#[table(name = "items", by(id, list), fixed(list))]
struct Item {
    id: u64,
    list: u64,
}

#[derive(Clone)]
struct Node {
    cache: Cache,
    limits: Limits,
}

impl Node {
    #[cacheable(
        ttl = "5s", null_ttl = "2s", jitter = "1s", refresh = "3s", stale = "2s", timeout = "1s",
        limits = self.limits, remote = "row", reads(Item { id })
    )]
    async fn by_id(&self, id: u64) -> Result<Option<String>, Outage> {
        sleep(QUERY).await;
        if fastrand::u8(..100) == 0 { Err(Outage) } else { Ok(row(id)) }
    }

    #[cacheable(ttl = "5s", remote = "page", reads(Item { list }))]
    async fn page(&self, list: u64) -> Result<usize, Outage> {
        let items = try_join_all((list * 10..).take(10).map(|id| self.by_id(id))).await?;
        Ok(items.iter().flatten().map(String::len).sum())
    }

    #[cache_evict(Item { id, list: id / 10 })]
    async fn change(&self, id: u64) {
        sleep(QUERY).await;
    }

    #[cache_transaction]
    async fn change_two(&self, first: u64, second: u64) {
        self.change(first).await;
        self.change(second).await;
    }

    #[cacheable(ttl = "2s", refresh = "1s", reads(Item { id }))]
    fn by_id_blocking(&self, id: u64) -> Option<String> {
        row(id)
    }

    #[cache_evict(self.by_id(id), self.by_id_blocking(id))]
    async fn save(&self, id: u64) {
        sleep(QUERY).await;
    }

    async fn serve(self, mut rng: Rng) {
        loop {
            let (hot, any) = (rng.u64(..1_000), rng.u64(..ROWS));
            match rng.u8(..100) {
                0..30 => _ = self.by_id(hot).await,
                30..35 => _ = self.page(hot / 10).await,
                35..37 => _ = self.page(any / 10).await,
                37..39 => self.change(any).await,
                39 => self.change_two(hot, any).await,
                40..60 => _ = self.by_id(any).await,
                60..85 => _ = self.by_id(rng.u64(FIRST_ABSENT..)).await,
                85..94 => _ = timeout(QUERY / 2, self.by_id(any)).await,
                94..99 => self.save(hot).await,
                _ => _ = timeout(QUERY / 2, self.save(any)).await,
            }
        }
    }

    /// Rebuilds a guard, and then reads on threads that end at once.
    fn visit_from_new_threads(&self) {
        let guard = Guard::bloom(ROWS as usize, 0.01, Duration::from_secs(60));
        let mut loader = self.by_id_blocking_cache().load_guard(guard);
        (0..ROWS).for_each(|id| loader.add(id));
        loader.finish().expect("nothing clears the method");
        for _ in 0..50 {
            let read = || (0..200).for_each(|_| _ = self.by_id_blocking(fastrand::u64(..2 * ROWS)));
            thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(read)));
            thread::sleep(QUERY);
        }
    }
}

/// Commits a change every millisecond, as another program would, until the server stops.
fn write(url: &str) -> Result<Infallible, postgres::Error> {
    let mut client = Client::connect(url, NoTls)?;
    loop {
        let id = fastrand::i64(0..ROWS as i64);
        client.execute("UPDATE items SET version = version + 1 WHERE id = $1", &[&id])?;
        thread::sleep(QUERY / 2);
    }
}

fn row(id: u64) -> Option<String> {
    (id < ROWS).then(|| "x".repeat(16 + id as usize % 500))
}

/// Prints samples as it goes, and gives rows that compare the last quarter with the second.
pub fn run(length: Duration) -> Result<Vec<Row>, Box<dyn Error>> {
    let (server, runtime) = (RedisServer::start(), runtime());
    let database = Postgres::start();
    database.run(&format!(
        "CREATE TABLE items (id bigint PRIMARY KEY, list bigint, version bigint);
         INSERT INTO items SELECT id, id / 10, 0 FROM generate_series(0, {ROWS}) id;
         CREATE PUBLICATION cacheable FOR TABLE items"
    ));
    let node = || -> Result<_, Box<dyn Error>> {
        let (redis, feed) =
            (Redis::open(&server.url())?, Feed::open(database.url())?.table::<Item>());
        let cache = Cache::builder().redis(&redis, "soak").feed(&feed).build();
        feed.catch_up().wait()?;
        Ok(Node { cache, limits: Limits::builder().max_concurrent(32).build() })
    };
    let (nodes, url) = ([node()?, node()?], database.url());
    let writer = thread::spawn(move || write(&url));
    for (node, seed) in nodes.iter().cycle().zip(0..64) {
        runtime.spawn(node.clone().serve(Rng::with_seed(seed)));
    }

    println!("| Seconds | Calls | {} |", GAUGES.map(|gauge| gauge.0).join(" | "));
    println!("|{}", "--:|".repeat(2 + GAUGES.len()));
    let (start, mut samples) = (Instant::now(), Vec::new());
    for step in 1..=SAMPLES {
        while start.elapsed() < length * step / SAMPLES {
            nodes.iter().for_each(Node::visit_from_new_threads);
        }
        let sample = sample(&server)?;
        let stats = nodes.each_ref().map(|node| node.cache.stats());
        let calls = stats.iter().flat_map(|all| all.iter()).map(|(_, stats)| stats.calls()).sum();
        let cells: Vec<_> =
            sample.iter().zip(GAUGES).map(|(&at, gauge)| show(at, gauge.1)).collect();
        println!(
            "| {} | {} | {} |",
            start.elapsed().as_secs(),
            with_commas(calls),
            cells.join(" | ")
        );
        samples.push(sample);
    }
    println!();
    assert!(!writer.is_finished(), "the writes to PostgreSQL stopped: {:?}", writer.join());

    let earlier = Who::Other("second quarter");
    let quarters: Vec<_> = samples.chunks(samples.len() / 4).collect();
    let verdict = |(gauge, (name, unit, rise)): (usize, (&str, Unit, f64))| {
        let peak =
            |quarter: usize| quarters[quarter].iter().map(|at| at[gauge]).fold(0.0, f64::max);
        let figures = vec![(Who::Ours, peak(3)), (earlier, peak(1))];
        let work = format!("{name}: highest sample of the last quarter");
        Row::new(work, unit, figures, Target::Within(rise, earlier))
    };
    Ok(GAUGES.into_iter().enumerate().map(verdict).collect())
}

fn sample(server: &RedisServer) -> Result<[f64; GAUGES.len()], Box<dyn Error>> {
    let process = fs::read_to_string("/proc/self/status")
        .map_err(|why| format!("the soak needs Linux's /proc to watch itself: {why}"))?;
    let redis: String = server.try_run(&["INFO"])?;
    let field = |text: &str, name: &str| {
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let number = value.and_then(|value| value.split_whitespace().next()?.parse::<f64>().ok());
        number.ok_or(format!("`{name}` was not reported"))
    };
    Ok([
        field(&process, "VmRSS")? * 1_024.0,
        field(&process, "Threads")?,
        // Less the connection that asked.
        field(&redis, "connected_clients")? - 1.0,
        field(&redis, "used_memory")?,
    ])
}
