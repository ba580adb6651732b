//! What one node loads, the others find.

use std::sync::Barrier;
use std::time::Duration;

use cacheable_runtime::{Cache, ManualClock, Redis, cacheable};

use crate::support::*;

impl Node {
    #[cacheable(remote = "async")]
    pub async fn row_async(&self, id: u32) -> Result<Option<u32>, Failed> {
        self.load(|| self.table.read(id))
    }

    #[cacheable(remote = "timed", ttl = "1h", null_ttl = "10m", jitter = "5m")]
    fn timed(&self, id: u32) -> Vec<u32> {
        self.load(|| self.table.read(id).into_iter().collect()).unwrap()
    }

    #[cacheable(remote = "brief", ttl = "1h", local_ttl = "1m")]
    fn brief(&self, id: u32) -> Option<u32> {
        self.load(|| self.table.read(id)).unwrap()
    }

    #[cacheable(remote = "few-nulls", null_capacity = 5, null_ttl = "5m")]
    fn few_nulls(&self, id: u32) -> Option<u32> {
        self.table.read(id)
    }

    #[cacheable(remote = "no-nulls", null_ttl = "0s")]
    fn no_nulls(&self, id: u32) -> Option<u32> {
        self.table.read(id)
    }

    #[cacheable(remote = "row")]
    fn same_name(&self, id: u32) -> Option<u32> {
        Some(id + 1000)
    }
}

pub fn node_with_clock(fleet: &Fleet) -> (Node, ManualClock) {
    let clock = ManualClock::new();
    let redis = Redis::open(&patient(&fleet.server.url())).unwrap();
    let cache = Cache::builder().clock(clock.clone()).redis(&redis, "shop");
    (Node::new(connected(cache.build()), fleet.table.clone()), clock)
}

#[test]
fn values_and_null_markers_are_kept_in_both_tiers() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    for node in [&a, &b, &a, &b] {
        assert_eq!((node.get(1), node.get(ABSENT)), (Some(1), None));
    }
    assert_eq!((a.loads(), b.loads()), (2, 0));
    assert_eq!(fleet.kind("shop:row:1"), Some('V'));
    assert_eq!(fleet.kind("shop:row:404"), Some('N'));
    let (a, b) = (a.row_cache().stats(), b.row_cache().stats());
    assert_eq!((a.remote_misses, a.hits, a.null_hits), (2, 1, 1));
    assert_eq!((b.remote_hits, b.hits, b.null_hits), (2, 1, 1));
}

#[test]
fn the_first_call_after_build_already_uses_redis() {
    let fleet = Fleet::new();
    fleet.node().get(1);
    let new = Node::new(cache(&patient(&fleet.server.url())), fleet.table.clone());
    assert_eq!((new.get(1), new.loads()), (Some(1), 0));
}

#[test]
fn async_methods_work_on_any_executor() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    assert_eq!(futures::executor::block_on(a.row_async(1)), Ok(Some(1)));
    let without_io = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    let task = without_io.spawn(async move { (b.row_async(1).await, b.loads()) });
    assert_eq!(without_io.block_on(task).unwrap(), (Ok(Some(1)), 0));
}

#[tokio::test]
async fn sync_methods_work_inside_an_async_task() {
    let fleet = Fleet::new();
    let node = fleet.node();
    // More calls than a task may poll Tokio's own channels without yielding.
    for id in 1..=200 {
        assert_eq!(node.get(id).is_some(), id <= 100);
        node.row_cache().invalidate(id).wait().unwrap();
    }
}

#[test]
fn a_remote_method_runs_unchanged_without_redis() {
    let clock = ManualClock::new();
    let node = Node::new(Cache::builder().clock(clock.clone()).build(), Table::new());
    node.brief(1);
    clock.advance(Duration::from_secs(30 * 60));
    assert_eq!((node.brief(1), node.loads()), (Some(1), 1));
    assert_eq!(node.brief_cache().invalidate(1).wait(), Ok(()));
    assert_eq!(node.cache.catch_up().wait(), Ok(()));
    assert_eq!(node.cache.redis_problems(), []);
}

#[test]
fn entries_in_redis_get_their_ttl_and_jitter() {
    let fleet = Fleet::new();
    let node = fleet.node();
    let minutes_left = |id: u32| {
        node.timed(id);
        let key = format!("shop:timed:{id}");
        fleet.wait_for_fill(&key);
        fleet.server.run::<f64>(&["TTL", &key]) / 60.0
    };
    let values: Vec<_> = (1..=40).map(minutes_left).collect();
    assert!(values.iter().all(|left| (59.0..=65.0).contains(left)), "{values:?}");
    assert!(values.iter().any(|&left| left < 62.5) && values.iter().any(|&left| left > 62.5));
    assert!((9.0..=15.0).contains(&minutes_left(ABSENT)));
}

#[test]
fn a_local_copy_lives_no_longer_than_what_is_left_in_redis() {
    let fleet = Fleet::new();
    fleet.node().timed(1);
    fleet.wait_for_fill("shop:timed:1");
    fleet.server.run::<()>(&["EXPIRE", "shop:timed:1", "600"]);
    let (node, clock) = node_with_clock(&fleet);
    node.timed(1);
    clock.advance(Duration::from_secs(500));
    assert_eq!(node.timed_cache().peek(1), Some(vec![1]));
    clock.advance(Duration::from_secs(100));
    assert_eq!(node.timed_cache().peek(1), None);
}

#[test]
fn local_ttl_bounds_every_local_copy_but_not_the_one_in_redis() {
    let fleet = Fleet::new();
    fleet.node().brief(1);
    let (node, clock) = node_with_clock(&fleet);
    let handle = node.brief_cache();
    node.brief(1);
    node.brief(2);
    handle.put(3, Some(1));
    handle.preload().add(4, Some(1));
    assert_eq!(handle.stats().entries, 4);
    clock.advance(Duration::from_secs(60));
    assert_eq!(handle.stats().entries, 0);
    assert_eq!((node.brief(2), node.loads()), (Some(1), 1));
}

#[test]
fn a_flood_of_absent_keys_leaves_at_most_null_capacity_markers() {
    let fleet = Fleet::new();
    let node = fleet.node();
    for id in 1000..1100 {
        assert_eq!((node.few_nulls(id), node.no_nulls(id)), (None, None));
    }
    eventually("the leases are released", || fleet.keys("shop:*-nulls:*").len() <= 5);
    assert_eq!(fleet.keys("shop:few-nulls:*").len(), 5);
    node.few_nulls(1);
    fleet.wait_for_fill("shop:few-nulls:1");
}

#[test]
fn namespaces_share_nothing_and_no_more_connections() {
    let fleet = Fleet::new();
    let redis = Redis::open(&patient(&fleet.server.url())).unwrap();
    let node = |namespace: &str| {
        let cache = Cache::builder().redis(&redis, namespace).build();
        Node::new(connected(cache), fleet.table.clone())
    };
    let nodes = ["shop", "shop:row", "{shop}", "", "a b"].map(node);
    let start = Barrier::new(50);
    std::thread::scope(|scope| {
        for id in 0..50 {
            let (start, node) = (&start, &nodes[id % 5]);
            scope.spawn(move || {
                start.wait();
                node.get(id as u32 / 5 + 1)
            });
        }
    });
    assert!(nodes.iter().all(|node| node.loads() == 10));

    nodes[0].cache.clear().wait().unwrap();
    nodes[1].catch_up();
    assert_eq!(nodes[1].row_cache().peek(1), Some(Some(1)));
    let clients = || fleet.server.run::<String>(&["CLIENT", "LIST"]).lines().count() - 1;
    eventually("two connections are left", || clients() == 2);
    drop((nodes, redis));
    eventually("the last user closes them", || clients() == 0);
}

#[test]
fn two_caches_on_one_redis_are_two_nodes() {
    let fleet = Fleet::new();
    let redis = Redis::open(&patient(&fleet.server.url())).unwrap();
    let cache = || Cache::builder().redis(&redis, "shop").build();
    let [a, b] = [cache(), cache()].map(|cache| Node::new(cache, fleet.table.clone()));
    assert_eq!((a.get(1), b.get(1), b.loads()), (Some(1), Some(1), 0));
    a.save(1);
    b.hear_from(&a);
    assert_eq!(b.get(1), Some(2));
}

#[test]
fn a_second_method_with_the_same_name_stays_out_of_redis() {
    let fleet = Fleet::new();
    let node = fleet.node();
    assert_eq!((node.get(1), node.same_name(1)), (Some(1), Some(1001)));
    assert_eq!((node.same_name(2), node.get(2)), (Some(1002), Some(1)));
    assert_eq!(node.same_name_cache().stats().remote_unshared, 2);
    assert_reported(&node.cache, "`Node::same_name` is not using Redis");
}

#[test]
fn instantiations_that_claim_one_name_on_different_nodes_share_nothing() {
    #[cacheable(remote = "size", cache = cache, skip(cache))]
    fn size<T: 'static, const TIMES: usize>(cache: &Cache) -> Option<usize> {
        Some(size_of::<T>() * TIMES)
    }

    let fleet = Fleet::new();
    assert_eq!(size::<u8, 1>(&fleet.cache()), Some(1));
    assert_eq!(size::<u64, 1>(&fleet.cache()), Some(8));
    assert_eq!(size::<u64, 2>(&fleet.cache()), Some(16));
    let cache = fleet.cache();
    assert_eq!(size::<u64, 2>(&cache), Some(16));
    assert_eq!(cache.stats().iter().map(|(_, stats)| stats.remote_hits).sum::<u64>(), 1);
}

#[test]
fn methods_that_claim_one_name_in_either_order_keep_their_own_answers() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    assert_eq!((a.get(1), a.same_name(1)), (Some(1), Some(1001)));
    fleet.wait_for_fill("shop:row:1");
    assert_eq!((b.same_name(1), b.get(1)), (Some(1001), Some(1)));
}

#[test]
fn instantiations_with_namesakes_from_two_modules_share_nothing() {
    mod users {
        pub struct Entity;
    }
    mod orders {
        pub struct Entity;
    }
    #[cacheable(remote = "table", cache = cache, skip(cache))]
    fn table<T: 'static>(cache: &Cache) -> Option<String> {
        Some(std::any::type_name::<T>().into())
    }

    let fleet = Fleet::new();
    assert!(table::<users::Entity>(&fleet.cache()).unwrap().contains("users"));
    assert!(table::<orders::Entity>(&fleet.cache()).unwrap().contains("orders"));
}

#[test]
fn a_renamed_method_keeps_its_entries_under_its_old_name() {
    #[cacheable(remote = "row", name = "Node::row", cache = cache, skip(cache))]
    fn renamed(cache: &Cache, id: u32) -> Option<u32> {
        Some(id + 1000)
    }

    let fleet = Fleet::new();
    fleet.node().get(1);
    assert_eq!(renamed(&fleet.cache(), 1), Some(1));
}
