//! Redis fails in every way it can, and no call does.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use cacheable_runtime::{Limits, RedisError, Unavailable, cacheable};
use futures::FutureExt;

use crate::support::*;

struct Limited {
    node: Node,
    limits: Limits,
}

impl Limited {
    #[cacheable(remote = "limited", cache = self.node.cache, limits = self.limits)]
    fn row(&self, id: u32) -> Result<Option<u32>, Unavailable> {
        Ok(self.node.load(|| self.node.table.read(id)).unwrap())
    }
}

#[track_caller]
pub fn wait_for_outage(node: &Node) {
    eventually("the node notices", || {
        matches!(node.cache.redis_problems()[..], [RedisError::Unavailable(_), ..])
    });
}

#[test]
fn with_redis_dead_calls_are_answered_and_receipts_say_so() {
    let mut fleet = Fleet::new();
    let node = fleet.node();
    node.get(1);
    fleet.wait_for_fill("shop:row:1");
    fleet.server.kill();
    assert_eq!([1, 2, 2, ABSENT].map(|id| node.get(id)), [Some(1), Some(1), Some(1), None]);
    assert_eq!(node.loads(), 3);
    assert_eq!(node.cache.flush().wait(), Ok(()));

    assert_eq!((node.save(1), node.get(1)), (2, Some(2)));
    let unconfirmed = [node.row_cache().invalidate(1), node.cache.flush()];
    for receipt in unconfirmed {
        assert!(matches!(receipt.wait(), Err(RedisError::Unavailable(_))));
    }
}

#[test]
fn a_frozen_redis_costs_one_wait_and_then_none() {
    let fleet = Fleet::new();
    let node = Node::connected(&fleet.server.url(), fleet.table.clone());
    node.get(1);
    fleet.server.freeze();
    assert_eq!(node.get(2), Some(1));
    wait_for_outage(&node);
    // Neither future is polled twice, so neither can have waited.
    assert_eq!(node.row_async(3).now_or_never(), Some(Ok(Some(1))));
    fleet.table.write(1);
    assert!(matches!(node.row_cache().invalidate(1).now_or_never(), Some(Err(_))));

    fleet.server.thaw();
    node.hear_from(&node);
    assert_eq!(fleet.node().get(1), Some(2));
    assert_eq!(node.cache.redis_problems(), []);
}

#[test]
fn a_service_starts_while_redis_is_down_or_frozen() {
    let mut fleet = Fleet::new();
    fleet.server.freeze();
    let early = Node::new(cache(&fleet.server.url()), fleet.table.clone());
    assert_eq!((early.get(1), early.save(2)), (Some(1), 2));
    fleet.server.kill();
    let node = Node::new(cache(&patient(&fleet.server.url())), fleet.table.clone());
    assert_eq!((node.get(1), node.get(1), node.loads()), (Some(1), Some(1), 1));
    assert!(node.cache.catch_up().wait().is_err());
    drop(early);

    // Nothing shows what was written in that time, so the copies from then must go.
    fleet.table.write(1);
    fleet.server.restart();
    node.catch_up();
    assert_eq!(node.get(1), Some(2));
    fleet.wait_for_fill("shop:row:1");
}

#[test]
fn after_a_restart_or_a_flush_nodes_drop_their_copies_and_share_again() {
    let faults: [fn(&mut RedisServer); 3] = [
        RedisServer::restart,
        |server| server.run(&["FLUSHALL"]),
        |server| server.run(&["SET", STREAM, "garbage"]),
    ];
    for fault in faults {
        let mut fleet = Fleet::new();
        let (a, b) = (fleet.node(), fleet.node());
        assert_eq!((a.get(1), b.get(1)), (Some(1), Some(1)));
        fault(&mut fleet.server);
        for node in [&a, &b] {
            eventually("the copy goes", || node.row_cache().peek(1).is_none());
            node.catch_up();
        }
        assert_eq!((b.get(2), a.get(2), a.loads()), (Some(1), Some(1), 1));
        a.save(2);
        b.catch_up();
        assert_eq!(b.get(2), Some(2));
    }
}

#[test]
fn a_restart_from_an_old_snapshot_revives_nothing() {
    let mut fleet = Fleet::new();
    let node = fleet.node();
    node.get(1);
    fleet.wait_for_fill("shop:row:1");
    fleet.server.run::<()>(&["SAVE"]);
    node.save(1);
    node.catch_up();
    fleet.server.kill();
    wait_for_outage(&node);
    fleet.server.restart();
    node.catch_up();
    assert_eq!(node.get(1), Some(2));
    node.hear_from(&node);
    assert_eq!(fleet.node().get(1), Some(2));
}

#[test]
fn an_old_entry_that_comes_back_without_its_stream_is_not_taken() {
    let fleet = Fleet::new();
    let node = fleet.node();
    node.get(1);
    fleet.wait_for_fill("shop:row:1");
    let old: Vec<u8> = fleet.server.run(&["GET", "shop:row:1"]);
    fleet.node().save(1);
    for node in [node, fleet.node()] {
        node.catch_up();
        fleet.set_bytes("shop:row:1", &old, 60_000);
        assert_eq!(node.get(1), Some(2));
        fleet.wait_for_fill("shop:row:1");
    }
}

#[test]
fn an_idle_server_that_wakes_once_a_second_is_not_taken_for_dead() {
    let server = RedisServer::with_config("hz 1\ndynamic-hz no");
    let node = Node::connected(&format!("{}?timeout_ms=400", server.url()), Table::new());
    let start = Instant::now();
    eventually("several waits have run out", || {
        assert_eq!(node.cache.redis_problems(), []);
        start.elapsed() > Duration::from_secs(3)
    });
}

#[test]
fn a_node_that_falls_behind_a_burst_drops_its_copies_and_says_so() {
    let fleet = Fleet::new();
    let (reader, proxy) = fleet.proxied_node();
    reader.get(1);
    proxy.hold(proxy::Traffic::Stream);
    let writer = fleet.node();
    for first in (1000..21_000).step_by(1000) {
        (first..first + 1000).for_each(|id| drop(writer.row_cache().invalidate(id)));
        writer.cache.flush().wait().unwrap();
    }
    writer.save(1);
    proxy.slow_down(Duration::from_millis(400));
    proxy.restore();
    eventually("the copy goes", || reader.row_cache().peek(1).is_none());
    assert_reported(&reader.cache, "fell behind");
}

#[test]
fn a_full_redis_still_serves_and_invalidates() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    for id in 1..=3 {
        assert_eq!((a.get(id), b.get(id)), (Some(1), Some(1)));
    }
    let load = a.stall(|a| a.get(4));
    fleet.server.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!((load.finish(), b.get(5)), (Some(1), Some(1)));
    assert_reported(&b.cache, "out of memory");
    let latecomer = fleet.node();
    assert_eq!((latecomer.get(3), latecomer.loads()), (Some(1), 0));

    a.save(1);
    a.cache.flush().wait().unwrap();
    b.catch_up();
    assert_eq!((b.row_cache().peek(2), b.get(1)), (Some(Some(1)), Some(2)));
    fleet.table.write(2);
    a.row_cache().clear().wait().unwrap();
    b.catch_up();
    assert_eq!(b.get(2), Some(2));

    fleet.server.run::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    b.get(6);
    fleet.wait_for_fill("shop:row:6");
}

/// A node with copies of rows 1 and 2, that cannot reach Redis.
fn cut_off(fleet: &Fleet) -> (Node, proxy::Proxy) {
    let (node, proxy) = fleet.proxied_node();
    assert_eq!((node.get(1), node.get(2)), (Some(1), Some(1)));
    fleet.wait_for_fill("shop:row:2");
    proxy.cut();
    wait_for_outage(&node);
    (node, proxy)
}

#[test]
fn a_node_that_was_cut_off_catches_up_and_keeps_the_rest() {
    let fleet = Fleet::new();
    let (node, proxy) = cut_off(&fleet);
    let writer = fleet.node();
    for id in 1000..3000 {
        writer.row_cache().invalidate(id);
    }
    writer.save(1);
    assert_eq!(node.get(1), Some(1));
    proxy.restore();
    node.catch_up();
    assert_eq!((node.row_cache().peek(2), node.get(1)), (Some(Some(1)), Some(2)));
}

#[test]
fn a_node_that_cannot_catch_up_drops_its_copies() {
    let fleet = Fleet::new();
    let (node, proxy) = cut_off(&fleet);
    let writer = fleet.node();
    writer.save(1);
    writer.save(3);
    fleet.server.run::<()>(&["XTRIM", STREAM, "MAXLEN", "1"]);
    proxy.restore();
    node.catch_up();
    assert_eq!((node.row_cache().peek(2), node.get(1)), (None, Some(2)));
}

#[test]
fn a_message_that_cannot_be_read_drops_the_copies() {
    let fleet = Fleet::new();
    let node = fleet.node();
    node.get(1);
    fleet.server.run::<()>(&["XADD", STREAM, "*", "c2", "from a later format"]);
    node.catch_up();
    assert_eq!(node.row_cache().peek(1), None);
    node.get(1);
    fleet.node().save(2);
    node.catch_up();
    assert_eq!(node.row_cache().peek(1), Some(Some(1)));
}

#[test]
fn writes_made_in_an_outage_are_replayed() {
    let fleet = Fleet::new();
    let (writer, proxy) = cut_off(&fleet);
    let reader = fleet.node();
    reader.rows(&[1, 2]).unwrap();
    writer.save(1);
    proxy.restore();
    reader.hear_from(&writer);
    assert_eq!((reader.row_cache().peek(2), reader.get(1)), (Some(Some(1)), Some(2)));
}

#[test]
fn too_many_writes_in_an_outage_become_one_clear() {
    let fleet = Fleet::new();
    let (writer, proxy) = cut_off(&fleet);
    let reader = fleet.node();
    reader.get(1);
    fleet.table.write(1);
    for id in 1..=10_001 {
        writer.row_cache().invalidate(id);
    }
    let messages = fleet.server.run::<u32>(&["XLEN", STREAM]);
    proxy.restore();
    reader.hear_from(&writer);
    assert_eq!(fleet.server.run::<u32>(&["XLEN", STREAM]), messages + 1);
    assert_eq!(reader.get(1), Some(2));
    assert_eq!((writer.get(1), writer.row_cache().stats().remote_hits), (Some(2), 1));
}

#[test]
fn the_doubt_of_one_write_does_not_spread_when_the_writes_become_one() {
    let fleet = Fleet::new();
    let (writer, proxy) = cut_off(&fleet);
    std::panic::catch_unwind(AssertUnwindSafe(|| writer.save_and_panic(1))).unwrap_err();
    (2..=10_002).for_each(|id| drop(writer.row_cache().invalidate(id)));
    proxy.restore();
    let reader = fleet.node();
    reader.hear_from(&writer);
    assert_eq!(([1, 1, 3, 3].map(|id| reader.get(id)), reader.loads()), ([Some(1); 4], 3));
    fleet.wait_for_fill("shop:row:3");
}

#[test]
fn limits_never_refuse_a_redis_hit_and_still_cap_loads_in_an_outage() {
    let mut fleet = Fleet::new();
    let limits = Limits::builder().max_concurrent(1).max_queued(0).build();
    let [a, b] = [(); 2].map(|()| Limited { node: fleet.node(), limits: limits.clone() });
    assert_eq!(a.row(1), Ok(Some(1)));
    let load = a.node.clone().stall(move |_| a.row(2));
    assert_eq!((b.row(1), b.row(3)), (Ok(Some(1)), Err(Unavailable::Overloaded)));
    fleet.server.kill();
    assert_eq!((b.row(1), b.row(4)), (Ok(Some(1)), Err(Unavailable::Overloaded)));
    assert_eq!((load.finish(), b.row(4)), (Ok(Some(1)), Ok(Some(1))));
}

#[test]
#[cfg(feature = "tracing")]
fn an_outage_is_logged_and_so_is_its_end() {
    // The events come from the I/O thread, which only a global subscriber hears.
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(file.reopen().unwrap());
    tracing::subscriber::set_global_default(subscriber.finish()).unwrap();
    let fleet = Fleet::new();
    let (node, proxy) = cut_off(&fleet);
    proxy.restore();
    node.catch_up();
    let log = std::fs::read_to_string(file.path()).unwrap();
    let (outage, end) = log.split_once(&format!("Redis is back ({})", proxy.address())).unwrap();
    assert!(outage.contains(&format!("Redis is unavailable ({}: ", proxy.address())), "{log}");
    assert!(!end.contains(&format!("Redis is back ({})", proxy.address())), "{log}");
}
