//! Batches share entries and leases with their single method, across nodes.

use std::sync::{Arc, Barrier};

use crate::support::*;

fn ids(range: std::ops::RangeInclusive<u32>) -> Vec<u32> {
    range.collect()
}

#[test]
fn a_batch_reads_redis_once_and_loads_only_what_it_lacks() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    assert_eq!(a.rows(&ids(51..=150)).unwrap().len(), 50);
    (51..=150).for_each(|id| fleet.wait_for_fill(&format!("shop:row:{id}")));

    let reads = fleet.calls("mget");
    assert_eq!(b.rows(&ids(51..=150)).unwrap().len(), 50);
    assert_eq!((fleet.calls("mget") - reads, b.loads()), (1, 0));

    let c = fleet.node();
    assert_eq!(c.rows(&ids(41..=60)).unwrap().len(), 20);
    let stats = c.row_cache().stats();
    assert_eq!((c.loads(), stats.remote_hits, stats.remote_misses), (1, 10, 10));
    assert_eq!((a.get(41), a.loads()), (Some(1), 1));
}

#[test]
fn a_batch_larger_than_a_round_trip_keeps_keys_and_values_together() {
    let fleet = Fleet::new();
    for id in (1..=1100).step_by(7) {
        fleet.table.write(id);
    }
    let (a, b) = (fleet.node(), fleet.node());
    let loaded = a.rows(&ids(1..=1100)).unwrap();
    assert!(b.rows(&ids(1..=1100)).unwrap() == loaded);
    // On a machine that is busy enough, a few of so many leases lapse.
    assert!(b.row_cache().stats().remote_hits > 512);
}

#[test]
fn a_batch_loads_its_own_keys_before_it_waits_for_another_node() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    let load = a.stall(|a| a.get(1));
    let batch = b.wait_behind_lease(&fleet, |b| b.rows(&[1, 2]));
    fleet.wait_for_fill("shop:row:2");
    load.finish();
    assert_eq!((batch.join().unwrap().unwrap().len(), b.loads()), (2, 1));
}

#[test]
fn crossing_batches_on_three_nodes_load_each_key_once() {
    let fleet = Fleet::new();
    let nodes = [(); 3].map(|()| fleet.node());
    let start = Arc::new(Barrier::new(6));
    let calls = [0, 1, 2, 3, 4, 5].map(|seed| {
        let (start, mut ids) = (start.clone(), ids(1..=100));
        fastrand::Rng::with_seed(seed).shuffle(&mut ids);
        nodes[seed as usize % 3].spawn(move |node| {
            start.wait();
            ids.chunks(25).map(|ids| node.rows(ids).unwrap().len()).sum::<usize>()
        })
    });
    assert_eq!(calls.map(|call| call.join().unwrap()), [100; 6]);
    let stats = nodes.map(|node| node.row_cache().stats());
    assert_eq!(stats.iter().map(|s| s.remote_misses + s.remote_skips).sum::<u64>(), 100);
}

#[test]
fn a_failed_batch_leaves_nothing_in_redis() {
    let fleet = Fleet::new();
    let load = fleet.node().stall(|node| node.rows(&[1, ABSENT]));
    assert_eq!(load.fail(), Err(Failed));
    eventually("its leases go", || fleet.keys("shop:row:*").is_empty());
}

#[test]
fn a_key_that_redis_cannot_answer_is_loaded_and_not_taken_for_absent() {
    let fleet = Fleet::new();
    fleet.node().rows(&[1, 2, 3, 4]).unwrap();
    (1..=4).for_each(|id| fleet.wait_for_fill(&format!("shop:row:{id}")));
    fleet.server.run::<()>(&["DEL", "shop:row:2"]);
    fleet.server.run::<()>(&["LPUSH", "shop:row:2", "not a string"]);
    fleet.server.run::<()>(&["SET", "shop:row:3", "garbage"]);
    let node = fleet.node();
    assert_eq!(node.rows(&[1, 2, 3, 4]).unwrap().len(), 4);
    assert_eq!(node.row_cache().stats().remote_hits, 2);
    (2..=3).for_each(|id| fleet.wait_for_fill(&format!("shop:row:{id}")));
}

#[test]
fn a_huge_batch_leaves_its_node_connected() {
    let fleet = Fleet::new();
    let node = Node::connected(&format!("{}?timeout_ms=1000", fleet.server.url()), Table::new());
    assert_eq!(node.rows(&ids(1..=100_000)).unwrap().len(), 100);
    assert_eq!(node.cache.redis_problems(), []);
    fleet.wait_for_fill("shop:row:1");
}
