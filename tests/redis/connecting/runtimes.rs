//! The connections on which Tokio runtimes read for themselves.

use std::pin::pin;

use cacheable_runtime::{Cache, Redis, cacheable};
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::join_all;
use tokio::runtime::{Builder, Runtime};

use crate::support::*;

const KEYS: u32 = 64;

/// Each call reads Redis, which holds the keys below `KEYS`.
#[derive(Clone)]
struct Reader {
    cache: Cache,
}

impl Reader {
    fn new(fleet: &Fleet) -> Self {
        Self::filled(fleet, fleet.cache())
    }

    fn filled(fleet: &Fleet, cache: Cache) -> Self {
        let reader = Self { cache: connected(cache) };
        for id in 0..KEYS {
            block_on(reader.double(id));
            fleet.wait_for_fill(&format!("shop:double:{id}"));
        }
        reader
    }

    #[cacheable(remote = "double", local_ttl = "0s", lock = false)]
    async fn double(&self, id: u32) -> u32 {
        id * 2
    }

    fn remote_hits(&self) -> u64 {
        self.double_cache().stats().remote_hits
    }

    /// Returns once `runtime` has read on a connection of its own.
    fn go_direct(&self, fleet: &Fleet, runtime: &Runtime) {
        let before = direct_connections(fleet);
        eventually("the runtime reads for itself", || {
            assert_eq!(runtime.block_on(self.double(1)), 2);
            direct_connections(fleet).iter().any(|id| !before.contains(id))
        });
    }
}

/// The ids of the connections that have read, apart from the I/O thread's, which is the oldest.
fn direct_connections(fleet: &Fleet) -> Vec<u64> {
    let clients = fleet.server.run::<String>(&["CLIENT", "LIST"]);
    let id = |client: &str| client["id=".len()..].split(' ').next().unwrap().parse().unwrap();
    let oldest = clients.lines().map(id).min();
    let readers = clients.lines().filter(|client| client.contains("cmd=mget")).map(id);
    readers.filter(|&id| Some(id) != oldest).collect()
}

fn connections(fleet: &Fleet) -> usize {
    fleet.server.run::<String>(&["CLIENT", "LIST"]).lines().count() - 1
}

/// It has no timer, which direct reads must not need.
fn one_thread() -> Runtime {
    Builder::new_current_thread().enable_io().build().unwrap()
}

fn workers() -> Runtime {
    Builder::new_multi_thread().worker_threads(2).enable_io().build().unwrap()
}

#[test]
fn concurrent_reads_share_trips_and_get_their_own_values() {
    let fleet = Fleet::new();
    let reader = Reader::new(&fleet);
    // Workers may answer each task before the next is spawned, and a stall sends reads twice.
    for (runtime, most_trips) in [(one_thread(), KEYS / 4), (workers(), KEYS * 2)] {
        reader.go_direct(&fleet, &runtime);
        let (hits, trips) = (reader.remote_hits(), fleet.calls("mget"));
        let tasks = (0..KEYS).map(|id| {
            let reader = reader.clone();
            runtime.spawn(async move { assert_eq!(reader.double(id).await, id * 2) })
        });
        runtime.block_on(join_all(tasks)).into_iter().for_each(Result::unwrap);
        assert_eq!(reader.remote_hits() - hits, u64::from(KEYS));
        assert!(fleet.calls("mget") - trips <= most_trips);
    }
}

#[test]
fn a_runtime_without_drivers_still_gets_hits() {
    let fleet = Fleet::new();
    let reader = Reader::new(&fleet);
    let accepted = || {
        let stats = fleet.server.run::<String>(&["INFO", "stats"]);
        let count = stats.lines().find_map(|line| line.strip_prefix("total_connections_received:"));
        count.unwrap().parse::<u32>().unwrap()
    };
    let bare = Builder::new_current_thread().build().unwrap();
    let mut last = accepted();
    eventually("the runtime tries to connect", || {
        assert_eq!(bare.block_on(reader.double(1)), 2);
        // Asking is one connection itself.
        let before = std::mem::replace(&mut last, accepted());
        last > before + 1
    });
    let hits = reader.remote_hits();
    assert_eq!((bare.block_on(reader.double(2)), reader.remote_hits()), (4, hits + 1));
    assert_eq!(reader.cache.redis_problems(), []);
}

#[test]
fn a_blocked_runtime_gets_its_hit_and_is_no_outage() {
    without_hanging(|| {
        let fleet = Fleet::new();
        let (reader, runtime) = (Reader::new(&fleet), one_thread());
        for _ in 0..2 {
            reader.go_direct(&fleet, &runtime);
            let hits = reader.remote_hits();
            let both = async { block_on(join_all([reader.double(2), reader.double(3)])) };
            assert_eq!((runtime.block_on(both), reader.remote_hits()), (vec![4, 6], hits + 2));
        }
        assert_eq!(reader.cache.redis_problems(), []);
    });
}

#[test]
fn a_sync_caller_on_a_runtime_leaves_its_connection_alone() {
    let fleet = Fleet::new();
    let (reader, runtime) = (Reader::new(&fleet), one_thread());
    let node = Node::new(reader.cache.clone(), Table::new());
    node.direct(1).unwrap();
    fleet.wait_for_fill("shop:direct:1");
    reader.go_direct(&fleet, &runtime);
    let trips = fleet.calls("mget");
    assert_eq!(runtime.block_on(async { node.direct(1) }), Ok(Some(1)));
    // Had it been queued on the blocked runtime too, that would now send it.
    runtime.block_on(tokio::task::yield_now());
    assert_eq!((fleet.calls("mget"), node.loads()), (trips + 1, 1));
}

#[test]
fn cancelled_and_unpolled_callers_hold_up_no_other() {
    without_hanging(|| {
        let fleet = Fleet::new();
        let (reader, runtime) = (Reader::new(&fleet), one_thread());
        reader.go_direct(&fleet, &runtime);
        runtime.block_on(async {
            let mut unpolled = pin!(reader.double(2));
            assert_eq!(unpolled.as_mut().now_or_never(), None);
            assert_eq!(reader.double(3).now_or_never(), None);
            assert_eq!((reader.double(4).await, reader.double(5).await), (8, 10));
            assert_eq!(unpolled.await, 4);
        });
    });
}

#[test]
fn a_read_outlives_its_runtime() {
    without_hanging(|| {
        let fleet = Fleet::new();
        let (reader, runtime) = (Reader::new(&fleet), one_thread());
        reader.go_direct(&fleet, &runtime);
        let hits = reader.remote_hits();
        let mut reads = pin!(join_all([reader.double(2), reader.double(3)]));
        assert_eq!(runtime.block_on(async { reads.as_mut().now_or_never() }), None);
        drop(runtime);
        assert_eq!((block_on(reads), reader.remote_hits()), (vec![4, 6], hits + 2));
        eventually("its connection is closed", || connections(&fleet) == 2);
    });
}

#[test]
fn connections_are_bounded_and_end_with_their_last_user() {
    let fleet = Fleet::new();
    let reader = Reader::new(&fleet);
    let runtimes = Vec::from_iter((0..24).map(|_| workers()));
    let read_on_all = || runtimes.iter().for_each(|runtime| _ = runtime.block_on(reader.double(1)));
    eventually("16 runtimes read for themselves", || {
        read_on_all();
        assert!(connections(&fleet) <= 2 + 16 + 1, "one may be closing as the next opens");
        direct_connections(&fleet).len() == 16
    });
    drop(reader);
    eventually("all are closed", || connections(&fleet) == 0);
}

#[test]
fn losing_a_runtimes_connection_is_no_outage() {
    let fleet = Fleet::new();
    let (reader, runtime) = (Reader::new(&fleet), workers());
    reader.go_direct(&fleet, &runtime);
    for id in direct_connections(&fleet) {
        fleet.server.run::<()>(&["CLIENT", "KILL", "ID", &id.to_string()]);
    }
    let hits = reader.remote_hits();
    assert_eq!((runtime.block_on(reader.double(2)), reader.remote_hits()), (4, hits + 1));
    assert_eq!(reader.cache.redis_problems(), []);
    reader.go_direct(&fleet, &runtime);
}

#[test]
fn a_frozen_redis_trips_the_breaker_for_direct_reads() {
    without_hanging(|| {
        let fleet = Fleet::new();
        let (reader, runtime) = (Reader::filled(&fleet, cache(&fleet.server.url())), workers());
        reader.go_direct(&fleet, &runtime);
        fleet.server.freeze();
        assert_eq!(runtime.block_on(reader.double(2)), 4);
        eventually("the outage is listed", || !reader.cache.redis_problems().is_empty());
        assert_eq!(runtime.block_on(async { reader.double(3).now_or_never() }), Some(6));
        fleet.server.thaw();
        reader.go_direct(&fleet, &runtime);
    });
}

#[test]
fn direct_reads_can_be_turned_off() {
    let fleet = Fleet::new();
    let redis = Redis::builder(&patient(&fleet.server.url())).direct_reads(false).open().unwrap();
    let reader = Reader::filled(&fleet, Cache::builder().redis(&redis, "shop").build());
    let runtime = workers();
    runtime.block_on(reader.double(1));
    // Another `Redis` on the same runtime shows how long connecting would have taken.
    let other = Reader::new(&fleet);
    eventually("the other reads directly", || {
        runtime.block_on(other.double(1));
        connections(&fleet) == 2 + 2 + 1
    });
    drop(other);
    eventually("only the I/O thread's are left", || connections(&fleet) == 2);
}
