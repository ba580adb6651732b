//! A difference that a write explains raises no alarm.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use cacheable_runtime::feed::Sink;
use cacheable_runtime::{Cache, cache_transaction, cacheable, rows};

use crate::shop::{Price, Shop};
use crate::support::{Task, now};

impl Shop {
    #[cache_transaction]
    async fn reprice_slowly(&self, id: u64, price: u64) {
        self.reprice(id, price);
        self.gate.pass().await;
    }

    /// Each of these reaches `price` and `doubled`.
    fn announce(&self, way: usize, id: u64) {
        match way {
            0 => self.price_cache().invalidate(id),
            1 => self.cache.invalidate(rows!(Price { id })),
            2 => self.price_cache().clear(),
            3 => self.cache.method("Shop::price").clear(),
            4 => self.cache.clear(),
            _ => self.price_cache().invalidate_on_drop(id).finish(),
        };
    }
}

const WAYS: usize = 6;

struct Front {
    cache: Cache,
    shop: Shop,
}

impl Front {
    #[cacheable]
    fn price(&self, id: u64) -> Option<u64> {
        self.shop.price_cache().peek(id);
        self.shop.select(id)
    }
}

#[test]
fn a_write_that_follows_within_settle_explains_a_difference() {
    for way in 0..WAYS {
        let shop = Shop::audited();
        shop.doubled(1);
        shop.update(1, 11);
        assert_eq!(shop.doubled(1), Some(22));
        shop.pass(1_999);
        shop.announce(way, 1);
        assert_eq!(shop.verdict(), (2, 0), "way {way}");
    }
}

#[test]
fn so_does_a_put_or_a_write_to_a_method_that_says_nothing() {
    let shop = Shop::audited();
    shop.plain(1);
    shop.plain(2);
    shop.update(1, 11);
    shop.plain(1);
    shop.plain_cache().put(1, Some(11));
    assert_eq!(shop.verdict(), (1, 0));
    shop.update(2, 21);
    shop.plain(2);
    shop.reprice(2, 21);
    assert_eq!(shop.verdict(), (2, 0));
}

#[test]
fn so_does_a_write_while_the_body_runs() {
    let shop = Shop::with(Cache::builder().audit(1.0).settle(Duration::ZERO));
    now(shop.fetch(1)).unwrap();
    shop.update(1, 11);
    shop.gate.close();
    let audit = Task::start(shop.fetch(1));
    shop.fetch_cache().invalidate(1);
    shop.gate.open();
    assert_eq!(audit.finish(), Ok(Some(11)));
    assert_eq!(shop.verdict(), (1, 0));
}

#[test]
fn so_does_a_write_that_a_replica_showed_late() {
    let shop = Shop::audited();
    shop.price_cache().invalidate(1);
    shop.price(1);
    shop.pass(1_999);
    shop.update(1, 11);
    shop.price(1);
    assert_eq!(shop.verdict(), (1, 0));
}

#[test]
fn so_does_a_write_in_another_cache() {
    let (outer, shop) = (Shop::audited(), Shop::with(Cache::builder()));
    let front = Front { cache: outer.cache.clone(), shop: shop.clone() };
    front.price(1);
    front.price(2);
    shop.update(1, 11);
    shop.update(2, 21);
    front.price(1);
    front.price(2);
    shop.price_cache().invalidate(1);
    assert_eq!(outer.verdict(), (2, 1), "only the second is unexplained");
}

#[test]
fn a_suspect_waits_for_an_open_transaction_that_will_reach_it() {
    let shop = Shop::audited();
    shop.price(1);
    shop.price(2);
    shop.gate.close();
    let transaction = Task::start(shop.reprice_slowly(1, 11));
    shop.update(2, 21);
    shop.price(1);
    shop.price(2);
    assert_eq!(shop.verdict(), (2, 1), "only the second is unexplained");
    shop.pass(60_000);
    shop.gate.open();
    transaction.finish();
    assert_eq!(shop.verdict(), (2, 1));
}

#[test]
fn with_a_feed_a_suspect_waits_for_max_lag() {
    let sink = Sink::new();
    let shop = Shop::with(Cache::builder().audit(1.0).feed(&sink));
    let pass = |seconds| {
        for _ in 0..seconds {
            shop.pass(1_000);
            sink.caught_up(sink.mark(), ["prices"]);
        }
    };
    pass(10);
    shop.price(1);
    shop.price(2);
    shop.update(1, 11);
    shop.update(2, 21);
    shop.price(1);
    shop.price(2);
    pass(4);
    sink.changed(rows!(Price { id: 1 }));
    assert_eq!(shop.stats("price").audit_mismatches, 0);
    pass(1);
    assert_eq!(shop.stats("price").audit_mismatches, 1);
}

/// The clock moves only between rounds, by enough that no earlier write can explain a difference.
#[test]
fn concurrent_writes_raise_no_alarm() {
    const THREADS: u64 = 4;
    let shop = Shop::with(Cache::builder().audit(0.5));
    let barrier = Barrier::new(THREADS as usize);
    let work = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..200 {
            for _ in 0..20 {
                let id = random.u64(1..=8);
                if random.u8(..16) == 0 {
                    shop.update(id, random.u64(..1_000_000));
                    thread::yield_now();
                    shop.doubled(id);
                    shop.announce(random.usize(..WAYS), id);
                } else {
                    shop.price(id);
                    shop.doubled(id);
                }
            }
            if barrier.wait().is_leader() {
                shop.pass(5_000);
            }
            barrier.wait();
        }
    };
    thread::scope(|scope| (0..THREADS).for_each(|seed| _ = scope.spawn(move || work(seed))));
    let (differences, mismatches) = shop.verdict();
    assert!(differences > 100, "only {differences} differences");
    assert_eq!((mismatches, shop.alarms().len()), (0, 0));
}
