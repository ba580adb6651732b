//! One load per key for the whole fleet.

use std::sync::Barrier;
use std::time::Duration;

use cacheable_runtime::cacheable;
use futures::FutureExt;

use crate::sharing::node_with_clock;
use crate::support::process::{Process, in_each_process};
use crate::support::*;

impl Node {
    #[cacheable(remote = "row-forever", lock_timeout = "2m")]
    async fn maybe_forever(&self, id: u32) -> Option<u32> {
        if self.load(|| ()).is_err() {
            std::future::pending::<()>().await;
        }
        self.table.read(id)
    }

    #[cacheable(remote = "hot", ttl = "1h", refresh = "10m", lock_timeout = "2m")]
    fn hot(&self, id: u32) -> Result<Option<u32>, Failed> {
        self.load(|| self.table.read(id))
    }
}

#[test]
fn four_processes_with_250_callers_each_make_one_query() {
    in_each_process(|node, _| {
        // The one load lasts until every caller in its process has missed.
        let stats = node.row_cache();
        node.after_next_read(move || {
            eventually("all have missed", || stats.stats().misses == 250);
            Ok(())
        });
        let start = Barrier::new(250);
        std::thread::scope(|scope| {
            for _ in 0..250 {
                scope.spawn(|| {
                    start.wait();
                    assert_eq!(node.get(1), Some(1));
                });
            }
        });
        node.loads().to_string()
    });
    let fleet = Fleet::new();
    let url = patient(&fleet.server.url());
    let mut processes = [(); 4].map(|()| Process::start(&url, &fleet.table));
    processes.iter_mut().for_each(|process| process.order("stampede"));
    let loads = processes.each_mut().map(|process| process.answer().parse::<u32>().unwrap());
    assert_eq!(loads.iter().sum::<u32>(), 1, "{loads:?}");
}

#[test]
fn the_lease_of_a_killed_process_is_taken_over() {
    in_each_process(|node, _| {
        std::mem::forget(node.stall(|node| node.get(1)));
        "loading".into()
    });
    let fleet = Fleet::new();
    let mut holder = Process::start(&patient(&fleet.server.url()), &fleet.table);
    assert_eq!(holder.ask("load"), "loading");
    let node = fleet.node();
    let call = node.wait_behind_lease(&fleet, |node| node.get(1));
    assert_eq!(node.loads(), 0);
    drop(holder);
    assert_eq!(call.join().unwrap(), Some(1));
    assert_eq!(node.row_cache().stats().remote_misses, 1);
    fleet.wait_for_fill("shop:row:1");
}

#[test]
fn a_lease_is_renewed_while_its_load_runs() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    let load = a.stall(|a| a.get(1));
    let call = b.wait_behind_lease(&fleet, |b| b.get(1));
    // Five renewals take longer than a lease lasts.
    let sets = fleet.calls("set");
    eventually("it is renewed", || fleet.calls("set") >= sets + 5);
    load.finish();
    assert_eq!((call.join().unwrap(), b.loads()), (Some(1), 0));
}

#[test]
fn a_load_that_outlasts_lock_timeout_lets_go_of_its_lease() {
    #[cacheable(remote = "slow", lock_timeout = "1s", cache = node.cache, skip(node))]
    fn slow(node: &Node, id: u32) -> Option<u32> {
        node.load(|| Some(id)).unwrap()
    }
    let fleet = Fleet::new();
    let load = fleet.node().stall(|node| slow(node, 1));
    eventually("the lease goes", || fleet.kind("shop:slow:1").is_none());
    assert_eq!(load.finish(), Some(1));
}

/// Only a release, and not the lease's own expiry, deletes the key.
#[track_caller]
fn assert_released(fleet: &Fleet, key: &str, end_the_load: impl FnOnce()) {
    eventually("the lease is taken", || fleet.kind(key) == Some('L'));
    let deletions = fleet.calls("del");
    end_the_load();
    eventually("it is released", || fleet.calls("del") > deletions);
    assert_eq!(fleet.kind(key), None);
}

#[test]
fn an_error_or_a_panic_releases_the_lease_and_stores_nothing() {
    let fleet = Fleet::new();
    let node = fleet.node();
    let load = node.stall(|node| node.row(1));
    assert_released(&fleet, "shop:row:1", || assert_eq!(load.fail(), Err(Failed)));
    let load = node.stall(|node| node.row(1));
    assert_released(&fleet, "shop:row:1", || load.panic());
}

#[test]
fn cancellation_releases_the_lease() {
    let fleet = Fleet::new();
    let node = fleet.node();
    node.after_next_read(|| Err(Failed));
    let mut call = Box::pin(node.maybe_forever(1));
    eventually("the body runs", || {
        assert_eq!(call.as_mut().now_or_never(), None);
        node.loads() == 1
    });
    assert_released(&fleet, "shop:row-forever:1", || drop(call));
}

#[test]
fn a_waiting_node_loads_when_the_holder_fails() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    let load = a.stall(|a| a.row(1));
    let call = b.wait_behind_lease(&fleet, |b| b.row(1));
    assert_eq!(load.fail(), Err(Failed));
    assert_eq!((call.join().unwrap(), b.loads()), (Ok(Some(1)), 1));
}

#[test]
fn a_node_waits_for_another_no_longer_than_lock_timeout() {
    let fleet = Fleet::new();
    let (b, clock) = node_with_clock(&fleet);
    let load = fleet.node().stall(|a| a.get(1));
    let call = b.wait_behind_lease(&fleet, |b| b.get(1));
    clock.advance(Duration::from_secs(120));
    assert_eq!((call.join().unwrap(), b.loads()), (Some(1), 1));
    load.finish();
}

#[test]
fn a_loader_added_by_lock_timeout_does_not_wait_again_for_its_own_nodes_lease() {
    let fleet = Fleet::new();
    let (node, clock) = node_with_clock(&fleet);
    let load = node.stall(|node| node.get(1));
    clock.advance(Duration::from_secs(120));
    assert_eq!((node.get(1), node.loads()), (Some(1), 2));
    load.finish();
}

#[test]
fn without_lock_no_node_waits_for_another() {
    let fleet = Fleet::new();
    let load = fleet.node().stall(|a| a.direct(1));
    assert_eq!(fleet.node().direct(1), Ok(Some(1)));
    assert_eq!(load.finish(), Ok(Some(1)));
}

/// Two nodes whose copies of row 1, like the one in Redis, are due for a refresh.
fn due_for_refresh(fleet: &Fleet) -> [Node; 2] {
    let nodes = [(); 2].map(|()| {
        let (node, clock) = node_with_clock(fleet);
        assert_eq!(node.hot(1), Ok(Some(1)));
        clock.advance(Duration::from_secs(11 * 60));
        node
    });
    fleet.server.run::<()>(&["EXPIRE", "shop:hot:1", "2940"]);
    nodes
}

#[test]
fn a_refresh_runs_once_for_the_fleet_while_the_old_value_is_served() {
    let fleet = Fleet::new();
    let [a, b] = due_for_refresh(&fleet);
    fleet.table.write(1);
    let refresh = a.stall(|a| a.hot(1));
    assert_eq!(b.wait_behind_lease(&fleet, |b| b.hot(1)).join().unwrap(), Ok(Some(1)));
    assert_eq!(fleet.node().hot(1), Ok(Some(1)));
    assert_eq!(refresh.finish(), Ok(Some(1)));
    eventually("both have the new row", || {
        [&a, &b].iter().all(|node| node.hot_cache().peek(1) == Some(Some(2)))
    });
    assert_eq!((a.loads(), b.loads()), (2, 0));
}

#[test]
fn a_write_voids_a_refresh() {
    let fleet = Fleet::new();
    let [a, b] = due_for_refresh(&fleet);
    let refresh = a.stall(|a| a.hot(1));
    fleet.table.write(1);
    b.hot_cache().invalidate(1).wait().unwrap();
    refresh.finish().unwrap();
    eventually("the refresh is over", || fleet.keys("shop:hot#refresh*").is_empty());
    assert_eq!(fleet.kind("shop:hot:1"), None);
    a.catch_up();
    assert_eq!(a.hot(1), Ok(Some(2)));
}

#[test]
fn an_entry_that_appears_in_the_middle_of_a_read_is_not_loaded_again() {
    let fleet = Fleet::new();
    let (a, (b, proxy)) = (fleet.node(), fleet.proxied_node());
    proxy.hold(proxy::Traffic::ReadOfValues);
    let asked = fleet.calls("pttl");
    let call = b.spawn(|b| b.get(1));
    eventually("Redis says that the key is missing", || fleet.calls("pttl") > asked);
    a.get(1);
    fleet.wait_for_fill("shop:row:1");
    proxy.restore();
    assert_eq!((call.join().unwrap(), b.loads()), (Some(1), 0));
}
