//! Redis as a second tier. Each case starts a server of its own on loopback.

use std::time::{Duration, Instant};
use std::{io, thread};

use cacheable_runtime::{Cache, cacheable};
use futures_util::future::join_all;

use super::hits::{ROWS, beside_plain};
use crate::harness::origin::{Answer, Origin};
use crate::harness::redis_server::{PATIENCE, RedisServer};
use crate::harness::{Child, Runner, keys, nanos, quantile, runtime, slow_link, time};
use crate::report::{Row, Target, Unit, Who};
use crate::repos;
use crate::repos::fleet::Fleet;
use crate::repos::nodes::{self, connected_cache};
use crate::settings::Settings;

pub fn local_hit(settings: &Settings) -> Vec<Row> {
    let server = RedisServer::start();
    let (node, plain) = (nodes::Ours::connect(&server.url(), 2 * ROWS), repos::Ours::new(2 * ROWS));
    let runners = [
        Runner::awaiting(Who::Ours, async |&id| node.by_id(id).await),
        Runner::awaiting(Who::PLAIN, async |&id| plain.by_id_async(id).await),
    ];
    vec![beside_plain(settings, "Local hit on a `remote` method", 1.1, &runners)]
}

/// The keys come round in order and the local tiers hold one, so every call goes to Redis.
pub fn remote_hit(settings: &Settings) -> Vec<Row> {
    let fleet = Fleet::holding(ROWS, 1);
    let stream = (0..ROWS).collect();
    let row = |(work, tasks, factor)| {
        let figures = fleet.race(settings, &stream, tasks);
        Row::new(work, Unit::Nanos, figures, Target::Within(factor, Who::Cached))
    };
    [("Redis hit, one at a time", 1, 1.25), ("Redis hit, 64 tasks", 64, 1.0)].map(row).into()
}

pub fn zipf(settings: &Settings) -> Vec<Row> {
    let fleet = Fleet::holding(100_000, 10_000);
    let stream = keys::zipf(100_000).into();
    // Lets each local tier learn which keys are popular.
    fleet.warm(&stream, 100_000);
    let row = |(work, tasks)| {
        let work = format!("Zipf over 100,000 keys in Redis, 10,000 held locally, {work}");
        Row::new(work, Unit::Nanos, fleet.race(settings, &stream, tasks), Target::Ahead(2.0))
    };
    [("one at a time", 1), ("64 tasks", 64)].map(row).into()
}

pub fn round_trips(_: &Settings) -> Vec<Row> {
    const DELAY: Duration = Duration::from_millis(50);
    let (server, runtime) = (RedisServer::start(), runtime());
    let port = runtime.block_on(slow_link::open(server.port(), DELAY)).expect("a loopback port");
    let connect =
        || nodes::Ours::connect(&format!("redis://127.0.0.1:{port}?timeout_ms=5000"), ROWS);
    let (first, second) = (connect(), connect());

    // The least of three tries, on keys that are new to the node.
    let trips = |node: &nodes::Ours, size: u64| {
        let attempt = |number: u64| {
            let ids: Vec<u64> = (0..size).map(|id| size * 1_000 + number * size + id).collect();
            let took = time(|| match ids[..] {
                [id] => _ = runtime.block_on(node.by_id(id)),
                _ => _ = runtime.block_on(node.by_ids(&ids)),
            });
            // Lets the values reach Redis, if the call did not wait for that.
            thread::sleep(2 * DELAY);
            (took / nanos(DELAY)).floor()
        };
        (0..3).map(attempt).fold(f64::INFINITY, f64::min)
    };
    let misses = [1, 10, 100].map(|size| trips(&first, size));
    let hits = [1, 10, 100].map(|size| trips(&second, size));

    let ten = Who::Other("batch of 10");
    let batch = |work, [_, of_ten, of_hundred]: [f64; 3]| {
        let figures = vec![(Who::Ours, of_hundred), (ten, of_ten)];
        Row::new(work, Unit::Count, figures, Target::Within(1.0, ten))
    };
    vec![
        Row::at_most("Round trips of a Redis hit", Unit::Count, hits[0], 1.0),
        Row::new(
            "Round trips of a Redis miss",
            Unit::Count,
            vec![(Who::Ours, misses[0])],
            Target::None,
        ),
        batch("Round trips of a batch of 100 Redis hits", hits),
        batch("Round trips of a batch of 100 Redis misses", misses),
    ]
}

pub fn stampede(_: &Settings) -> Vec<Row> {
    let server = RedisServer::start();
    let mut children = [(); 4].map(|()| Child::start(&["stampede", &server.url()]));
    children.iter_mut().for_each(|ready| _ = ready.figure());
    children.iter_mut().for_each(Child::release);
    let calls = children.iter_mut().map(Child::figure).sum();
    let work = "4 processes of 250 callers, one cold key: origin calls";
    vec![Row::at_most(work, Unit::Count, calls, 1.0)]
}

struct Slow {
    cache: Cache,
    origin: Origin,
}

impl Slow {
    #[cacheable(ttl = "5m", remote = "slow")]
    async fn by_id(&self, id: u64) -> Answer {
        self.origin.query_async(id).await
    }
}

/// One process of the stampede. It prints its origin calls when it is ready, and when it is done.
pub fn join_stampede(url: &str) {
    let (repo, runtime) =
        (Slow { cache: connected_cache(url), origin: Origin::default() }, runtime());
    let report_and_wait = || {
        println!("{}", repo.origin.take_calls());
        io::stdin().lines().next();
    };
    report_and_wait();
    let answers = runtime.block_on(join_all((0..250).map(|_| repo.by_id(1))));
    assert!(answers.iter().all(|answer| matches!(answer, Ok(Some(1)))));
    report_and_wait();
}

pub fn invalidation(settings: &Settings) -> Vec<Row> {
    let server = RedisServer::start();
    let [writer, reader] = [(); 2].map(|()| nodes::Ours::connect(&server.url(), ROWS));
    let (writes, copies) = (writer.by_id_cache(), reader.by_id_cache());
    let spread = |id| {
        pollster::block_on(reader.by_id(id));
        assert!(copies.peek(id).is_some(), "the reader keeps a copy");
        let start = Instant::now();
        writes.invalidate(id);
        while copies.peek(id).is_some() {
            assert!(start.elapsed() < PATIENCE, "the invalidation never arrived");
            thread::sleep(Duration::from_micros(20));
        }
        nanos(start.elapsed())
    };
    let mut times: Vec<f64> = (0..settings.pick(2_000, 200)).map(spread).collect();
    let work = "An invalidation reaches another node: p99";
    vec![Row::at_most(work, Unit::Nanos, quantile(&mut times, 0.99), 5e6)]
}

/// The reader's key is the last to be written, and the outbox never grows enough to collapse.
pub fn burst(_: &Settings) -> Vec<Row> {
    let (server, runtime) = (RedisServer::start(), runtime());
    let link = slow_link::open(server.port(), Duration::from_millis(200));
    let port = runtime.block_on(link).expect("a loopback port");
    let reader = nodes::Ours::connect(&format!("redis://127.0.0.1:{port}?timeout_ms=1000"), ROWS);
    let writer = nodes::Ours::connect(&server.url(), ROWS);
    let (writes, copies) = (writer.by_id_cache(), reader.by_id_cache());
    runtime.block_on(reader.by_id(0));
    assert!(copies.peek(0).is_some(), "the reader keeps a copy");
    for id in (0..50_000).rev() {
        let receipt = writes.invalidate(id);
        (id % 1_000 == 0).then(|| receipt.wait().expect("Redis is up"));
    }
    let start = Instant::now();
    while copies.peek(0).is_some() && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(1));
    }
    let work = "The last of 50,000 writes reaches a node over a 200 ms link";
    vec![Row::at_most(work, Unit::Nanos, nanos(start.elapsed()), 2e9)]
}
