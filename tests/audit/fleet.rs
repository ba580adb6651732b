//! Audits and control on nodes that share Redis.

#[allow(clippy::duplicate_mod, reason = "it brings its own `wait`")]
#[path = "../support/redis_server.rs"]
mod redis_server;

use cacheable_runtime::{Cache, Redis, cacheable};
use redis_server::RedisServer;

use crate::shop::{Price, Shop};
use crate::support::eventually;

impl Shop {
    #[cacheable(remote = "price", reads(Price { id }))]
    fn shared(&self, id: u64) -> Option<u64> {
        self.select(id)
    }

    fn sync_with(&self, other: &Self) {
        other.cache.flush().wait().unwrap();
        self.cache.catch_up().wait().unwrap();
    }
}

/// Two nodes over one table. The first has put id 1 in Redis.
fn fleet(share: f64) -> (RedisServer, Shop, Shop) {
    let server = RedisServer::start();
    let [first, second] = [(); 2].map(|()| {
        let redis = Redis::open(&format!("{}?timeout_ms=20000", server.url())).unwrap();
        let node = Shop::with(Cache::builder().redis(&redis, "shop").audit(share));
        eventually("the node connects", || node.cache.catch_up().wait().is_ok());
        node
    });
    let second = Shop { prices: first.prices.clone(), ..second };
    first.shared(1);
    eventually("Redis is filled", || {
        let keys: Vec<String> = server.run(&["KEYS", "shop:price:*"]);
        keys.iter().any(|key| server.run::<String>(&["GETRANGE", key, "2", "2"]) == "V")
    });
    (server, first, second)
}

#[test]
fn a_hit_in_redis_is_audited_and_dropped_everywhere() {
    let (_server, first, second) = fleet(1.0);
    first.update(1, 11);
    assert_eq!(second.shared(1), Some(11));
    first.sync_with(&second);
    assert_eq!(first.shared(1), Some(11));
    assert_eq!((first.stats("shared").remote_hits, second.stats("shared").remote_hits), (0, 1));
    assert_eq!((first.verdict(), second.verdict()), ((0, 0), (1, 1)));
}

#[test]
fn another_nodes_write_explains_a_difference() {
    let (_server, first, second) = fleet(1.0);
    first.update(1, 11);
    first.shared(1);
    second.shared_cache().invalidate(1);
    first.sync_with(&second);
    assert_eq!(first.verdict(), (1, 0));
}

#[test]
fn another_nodes_audit_does_not() {
    let (_server, first, second) = fleet(1.0);
    first.update(1, 11);
    first.shared(1);
    second.sync_with(&first);
    second.shared(1);
    second.update(1, 12);
    second.shared(1);
    first.sync_with(&second);
    assert_eq!((first.verdict(), second.verdict()), ((1, 1), (1, 1)));
}

#[test]
fn an_entry_in_redis_does_not_outlast_a_disable() {
    for is_known in [false, true] {
        let (_server, first, second) = fleet(0.0);
        let node = if is_known { &first } else { &second };
        node.cache.method("Shop::shared").disable();
        node.update(1, 11);
        node.cache.method("Shop::shared").enable();
        node.sync_with(node);
        assert_eq!(node.shared(1), Some(11));
    }
}

#[test]
fn a_disabled_methods_writes_reach_other_nodes() {
    let (_server, first, second) = fleet(0.0);
    second.shared(1);
    second.cache.method("Shop::shared").disable();
    first.sync_with(&second);
    first.shared(1);
    assert_eq!(first.shared_cache().peek(1), Some(Some(10)));
    second.update(1, 11);
    second.shared_cache().invalidate(1);
    first.sync_with(&second);
    assert_eq!(first.shared(1), Some(11));
}
