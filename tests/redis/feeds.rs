//! One node reads the feed for the fleet.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cacheable_runtime::feed::{Sink, Value};
use cacheable_runtime::{Cache, Redis, Rows, cache_transaction};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::support::*;

/// A node whose feed reports changes to row 1, but only when a mark is due.
struct Fed {
    node: Node,
    sink: Sink,
    marks: Arc<AtomicU32>,
    feed: JoinHandle<()>,
}

impl Fed {
    fn new(url: &str, table: &Table, runtime: &Runtime) -> Self {
        let (sink, redis) = (Sink::new(), Redis::open(&patient(url)).unwrap());
        let cache = Cache::builder().redis(&redis, "shop").feed(&sink).build();
        let marks = Arc::<AtomicU32>::default();
        let feed = runtime.spawn(follow(sink.clone(), table.clone(), marks.clone()));
        Self { node: Node::new(connected(cache), table.clone()), sink, marks, feed }
    }

    fn catch_up(&self, runtime: &Runtime) {
        runtime.block_on(self.sink.catch_up(PATIENCE)).unwrap();
    }
}

async fn follow(sink: Sink, table: Table, marks: Arc<AtomicU32>) {
    let mut seen = table.read(1);
    loop {
        sink.until_reader_is(true).await;
        let (mark, mut rows) = (sink.next_mark().await, Rows::default());
        if std::mem::replace(&mut seen, table.read(1)) != seen {
            rows.push("rows", [("id", Value::Integer(1))]);
        }
        sink.changed(rows);
        marks.fetch_add(1, SeqCst);
        sink.caught_up(mark, ["rows"]);
    }
}

impl Node {
    #[cache_transaction]
    fn write_without_a_target(&self) -> u32 {
        self.table.write(1)
    }
}

#[test]
fn one_node_reads_and_every_node_hears() {
    let (fleet, runtime) = (Fleet::new(), Runtime::new().unwrap());
    let nodes = [(); 4].map(|()| Fed::new(&fleet.server.url(), &fleet.table, &runtime));
    nodes.iter().for_each(|fed| fed.catch_up(&runtime));
    for writer in &nodes {
        let version = writer.node.write_without_a_target();
        assert_eq!(writer.node.page(1), Some(version));
        let version = fleet.table.write(1);
        for fed in &nodes {
            fed.catch_up(&runtime);
            assert_eq!((fed.node.page(1), fed.node.page(2)), (Some(version), Some(1)));
            assert_eq!(fed.sink.problems(), []);
        }
    }
    assert_eq!(nodes.iter().filter(|fed| fed.marks.load(SeqCst) > 0).count(), 1);
}

#[test]
fn another_node_takes_over_and_counts_that_as_a_gap() {
    let (fleet, runtime) = (Fleet::new(), Runtime::new().unwrap());
    let proxy = proxy::Proxy::to(fleet.server.port());
    let first = Fed::new(&proxy.url(), &fleet.table, &runtime);
    first.catch_up(&runtime);
    let others = [(); 2].map(|()| Fed::new(&fleet.server.url(), &fleet.table, &runtime));
    for fed in &others {
        fed.catch_up(&runtime);
        assert_eq!((fed.node.page(2), fed.sink.is_reader()), (Some(1), false));
    }
    first.feed.abort();
    proxy.cut();
    // No feed reports this row.
    fleet.table.write(2);
    for fed in &others {
        fed.catch_up(&runtime);
        assert_eq!(fed.node.page(2), Some(2));
    }
    assert_eq!(others.iter().filter(|fed| fed.sink.is_reader()).count(), 1);
}

#[test]
fn a_new_node_knows_at_once_that_the_feed_has_caught_up() {
    let (fleet, runtime) = (Fleet::new(), Runtime::new().unwrap());
    let reader = Fed::new(&fleet.server.url(), &fleet.table, &runtime);
    reader.catch_up(&runtime);
    reader.feed.abort();
    reader.node.hear_from(&reader.node);
    assert_eq!(Fed::new(&fleet.server.url(), &fleet.table, &runtime).sink.problems(), []);
}

#[test]
fn a_node_that_skips_its_own_ask_asks_again() {
    let (fleet, runtime) = (Fleet::new(), Runtime::new().unwrap());
    let reader = Fed::new(&fleet.server.url(), &fleet.table, &runtime);
    reader.catch_up(&runtime);
    let proxy = proxy::Proxy::to(fleet.server.port());
    let follower = Fed::new(&proxy.url(), &fleet.table, &runtime);
    proxy.hold(proxy::Traffic::Stream);
    (0..3).for_each(|id| reader.node.row_cache().invalidate(id).wait().unwrap());
    let waiting = follower.sink.catch_up(PATIENCE);
    follower.node.cache.flush().wait().unwrap();
    reader.node.save(7);
    fleet.server.run::<()>(&["XTRIM", STREAM, "MAXLEN", "1"]);
    proxy.restore();
    assert_eq!(runtime.block_on(waiting), Ok(()));
}

#[test]
fn without_the_feed_an_entrys_life_counts_from_the_start_of_its_load() {
    let (fleet, runtime) = (Fleet::new(), Runtime::new().unwrap());
    let reader = Fed::new(&fleet.server.url(), &fleet.table, &runtime);
    reader.catch_up(&runtime);
    let (load, start) = (reader.node.stall(|node| node.found(2)), Instant::now());
    let (sink, max_lag) = (Sink::new(), Duration::from_secs(1));
    eventually("the load has been slow", || start.elapsed() > max_lag);
    fleet.table.write(2);
    load.finish();
    fleet.wait_for_fill("shop:found:2");
    reader.feed.abort();
    sink.set_max_lag(max_lag);
    let redis = Redis::open(&patient(&fleet.server.url())).unwrap();
    let cache = connected(Cache::builder().redis(&redis, "shop").feed(&sink).build());
    eventually("it counts the feed as behind", || !sink.problems().is_empty());
    assert_eq!(Node::new(cache, fleet.table.clone()).found(2), Some(2));
}
