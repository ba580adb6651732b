//! An entry that was built from cached calls depends on them.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use cacheable_runtime::{Cache, Guard, cacheable};
use futures::FutureExt;
use futures::future::{Either, join, select};

use crate::shop::Shop;
use crate::support::{Down, Task, eventually, now, settle};

impl Shop {
    #[cacheable]
    fn site(&self, id: u64) -> u64 {
        self.page(id)
    }

    #[cacheable]
    async fn slow_site(&self, id: u64) -> u64 {
        self.slow_page(id).await
    }

    #[cacheable]
    fn banner(&self, _visitor: u64) -> u64 {
        self.page(0)
    }

    #[cacheable]
    fn total(&self, count: u64) -> Result<u64, Down> {
        Ok(self.prices(&Vec::from_iter(0..count))?.values().sum())
    }

    #[cacheable]
    async fn pair(&self) -> (u64, u64) {
        let (left, right) = join(self.slow_price(1), self.slow_price(2)).await;
        (left.unwrap(), right.unwrap())
    }

    /// Gives up on the price at once if it is not ready.
    #[cacheable]
    async fn impatient(&self) -> u64 {
        self.slow_price(1).now_or_never().map_or(0, Result::unwrap)
    }

    #[cacheable]
    async fn raced(&self) -> u64 {
        match select(Box::pin(self.slow_price(1)), pending::<()>()).await {
            Either::Left((cents, _)) => cents.unwrap(),
            Either::Right(_) => 0,
        }
    }

    #[cacheable(skip(other))]
    fn imported(&self, other: &Self, id: u64) -> u64 {
        other.page(id)
    }

    #[cacheable]
    fn peeked(&self) -> u64 {
        self.price_cache().peek(1).flatten().unwrap_or(0)
    }

    #[cacheable(defer, fallback = |_| 0)]
    fn deferred(&self) -> u64 {
        1
    }

    #[cacheable]
    fn page_of_deferred(&self) -> u64 {
        self.deferred()
    }
}

#[test]
fn a_write_to_an_inner_call_reaches_every_level_above_it_and_no_other_key() {
    for is_warm in [false, true] {
        let shop = Shop::new();
        if is_warm {
            shop.page(1);
        }
        assert_eq!((shop.site(1), shop.site(2)), (1, 1));
        shop.set_price(1, 5);
        assert_eq!((shop.site_cache().peek(1), shop.site_cache().peek(2)), (None, Some(1)));
        assert_eq!(shop.site(1), 5);
    }
}

#[test]
fn every_kind_of_write_does() {
    let writes: [fn(&Shop); 5] = [
        |shop| drop(shop.price_cache().invalidate(1)),
        |shop| drop(shop.price_cache().put(1, Some(5))),
        |shop| drop(shop.price_cache().clear()),
        |shop| drop(shop.price_cache().invalidate_on_drop(1)),
        |shop| drop(shop.cache.clear()),
    ];
    for write in writes {
        let shop = Shop::new();
        shop.site(1);
        shop.commit(5);
        write(&shop);
        assert_eq!(shop.site(1), 5);
    }
}

#[test]
fn it_holds_after_the_inner_entry_has_been_evicted() {
    let shop = Shop::new();
    shop.page(1);
    (2..1000).flat_map(|id| [id; 3]).for_each(|id| drop(shop.price(id)));
    assert_eq!((shop.price_cache().peek(1), shop.page_cache().peek(1)), (None, Some(1)));
    shop.set_price(1, 5);
    assert_eq!(shop.page(1), 5);
}

#[test]
fn it_holds_across_caches_whatever_their_clocks() {
    let (shop, other) = (Shop::new(), Shop { price_ttl: Duration::from_secs(5), ..Shop::new() });
    other.pass(1_000_000);
    assert_eq!((shop.imported(&other, 1), shop.imported(&other, 2)), (1, 1));
    other.set_price(1, 5);
    assert_eq!((shop.imported_cache().peek(1), shop.imported_cache().peek(2)), (None, Some(1)));
    shop.pass(5_000);
    assert_eq!(shop.imported_cache().peek(2), None);
}

#[test]
fn a_cache_that_has_gone_leaves_nothing_in_the_one_that_it_was_built_on() {
    let other = Shop::new();
    let use_once = |_| assert_eq!(Shop::new().imported(&other, 1), 1);
    (0..100).for_each(use_once);
    assert!(allocation_counter::measure(|| (0..1000).for_each(use_once)).bytes_current < 4096);
}

#[test]
fn an_outer_entry_lives_no_longer_than_the_inner_one_is_fresh() {
    let shop = Shop { price_ttl: Duration::from_secs(5), ..Shop::new() };
    shop.price(1).unwrap();
    shop.pass(1_000);
    shop.page(1);
    shop.commit(5);
    shop.pass(3_500);
    assert_eq!(shop.page(1), 1);
    shop.pass(500);
    assert_eq!(shop.page(1), 5);
}

#[test]
fn pages_that_are_built_on_one_entry_do_not_expire_at_once() {
    let shop = Shop { price_ttl: Duration::from_secs(100), ..Shop::new() };
    (0..500).for_each(|visitor| _ = shop.banner(visitor));
    let mut counts = BTreeSet::new();
    for second in 1..=100 {
        shop.pass(1_000);
        let left = shop.banner_cache().stats().entries;
        assert!(second > 80 || left == 500);
        counts.insert(left);
    }
    assert!(counts.len() >= 8 && counts.contains(&0), "{counts:?}");
}

#[test]
fn what_is_built_on_a_failure_or_a_stale_value_is_not_stored() {
    let shop = Shop { price_ttl: Duration::from_secs(5), ..Shop::new() };
    shop.price(1).unwrap();
    shop.pass(5_000);
    shop.is_down.store(true, SeqCst);
    // The second is answered without a query, as the first has just failed.
    assert_eq!((shop.site(1), shop.site(1), shop.site(2)), (1, 1, 0));
    shop.is_down.store(false, SeqCst);
    shop.commit(5);
    shop.pass(1_000);
    assert_eq!((shop.site(1), shop.site(2)), (5, 5));
}

#[test]
fn nor_is_what_is_built_on_a_fallback_a_cancelled_call_or_a_disabled_cache() {
    let shop = Shop::new();
    assert_eq!((shop.page_of_deferred(), shop.page_of_deferred_cache().peek(())), (0, None));
    shop.gate.close();
    assert_eq!((now(shop.impatient()), shop.impatient_cache().peek(())), (0, None));
    let uncached = Shop { cache: Cache::disabled(), ..Shop::new() };
    assert_eq!((shop.imported(&uncached, 1), shop.imported_cache().peek(1)), (1, None));
}

#[test]
fn what_is_built_on_a_bypassed_call_is_neither_stored_nor_given_to_waiters() {
    let shop = Shop::new();
    let transaction = Shop { in_transaction: true, ..shop.clone() };
    shop.commit(99);
    shop.gate.close();
    let mut calls = [Task::start(transaction.slow_site(1)), Task::start(shop.slow_site(1))];
    shop.commit(1);
    shop.gate.open();
    settle(&mut calls);
    assert_eq!(calls.map(Task::finish), [99, 1]);
    assert_eq!(now(shop.slow_site(1)), 1);
}

#[test]
fn a_call_after_a_write_neither_waits_for_an_older_load_nor_gets_its_value() {
    let shop = Shop::new();
    shop.gate.close();
    let (early, waiter) = (Task::start(shop.slow_site(1)), Task::start(shop.slow_site(1)));
    shop.set_price(1, 5);
    shop.gate.release(2);
    assert_eq!(now(shop.slow_site(1)), 5);
    shop.gate.open();
    // The waiter began before the write, and so may have either value.
    let (early, _) = (early.finish(), waiter.finish());
    assert_eq!((early, now(shop.slow_site(1))), (1, 5));
}

#[test]
fn a_load_that_waited_for_another_callers_inner_load_depends_on_it_too() {
    let shop = Shop::new();
    shop.gate.close();
    let (inner, outer) = (Task::start(shop.slow_price(1)), Task::start(shop.slow_page(1)));
    shop.gate.open();
    assert_eq!(
        (inner.finish(), outer.finish(), shop.slow_page_cache().peek(1)),
        (Ok(1), 1, Some(1))
    );
    shop.set_price(1, 5);
    assert_eq!(now(shop.slow_page(1)), 5);
}

#[test]
fn unrelated_writes_leave_a_crowd_with_one_load() {
    let shop = Shop::new();
    shop.gate.close();
    let call = |id: u64| (shop.set_price(100 + id, 1), Task::start(shop.slow_site(1))).1;
    let mut crowd: Vec<_> = (0..20).map(call).collect();
    shop.gate.open();
    settle(&mut crowd);
    assert!(crowd.iter().all(Task::has_ended));
    assert_eq!((shop.pages.count(), shop.slow_site_cache().peek(1)), (1, Some(1)));
}

#[test]
fn join_and_select_are_followed() {
    for id in [1, 2] {
        let shop = Shop::new();
        shop.gate.close();
        let mut pair = Task::start(shop.pair());
        shop.gate.open();
        pair.run();
        assert_eq!((now(shop.raced()), shop.pair_cache().peek(())), (1, Some((1, 1))));
        shop.set_price(id, 5);
        assert_eq!(
            (shop.pair_cache().peek(()), shop.raced_cache().peek(()).is_some()),
            (None, id == 2)
        );
    }
}

#[test]
fn each_key_of_a_batch_counts_and_past_the_limit_the_whole_method() {
    let shop = Shop::new();
    let is_cached = |count| shop.total_cache().peek(count).is_some();
    assert_eq!((shop.total(50), shop.total(2_000)), (Ok(50), Ok(2_000)));
    shop.set_price(5_000, 1);
    assert_eq!((is_cached(50), is_cached(2_000)), (true, false));
    shop.set_price(49, 1);
    assert!(!is_cached(50));
}

#[test]
fn a_peek_and_a_guards_answer_count_as_calls() {
    let shop = Shop::new();
    shop.price_cache().load_guard(Guard::exact(Duration::from_secs(60))).finish().unwrap();
    assert_eq!((shop.page(1), shop.page(2), shop.peeked()), (0, 0, 0));
    assert_eq!(shop.page_cache().peek(1), Some(0));
    shop.set_price(1, 5);
    assert_eq!((shop.page(1), shop.peeked()), (5, 5));
    shop.pass(60_000);
    assert_eq!(shop.page(2), 5);
}

impl Shop {
    #[cacheable(refresh = "1s")]
    fn refreshed(&self) -> u64 {
        let cents = self.select().unwrap();
        self.gate.pass_blocking();
        cents
    }

    #[cacheable]
    fn on_refreshed(&self, _id: u64) -> u64 {
        self.refreshed()
    }

    #[cacheable(refresh = "1s")]
    fn refreshed_too(&self) -> u64 {
        self.refreshed()
    }
}

#[test]
fn what_is_built_on_a_value_that_awaits_its_refresh_is_not_stored() {
    let shop = Shop::new();
    shop.refreshed();
    shop.pass(1_000);
    shop.gate.close();
    assert_eq!(
        [1, 2].map(|id| (shop.on_refreshed(id), shop.on_refreshed_cache().peek(id))),
        [(1, None); 2]
    );
    shop.gate.open();
}

#[test]
fn with_refresh_on_both_nobody_waits() {
    let shop = Shop::new();
    shop.refreshed_too();
    shop.commit(5);
    eventually("both are refreshed", || (shop.pass(100), shop.refreshed_too()).1 == 5);
    assert_eq!(shop.refreshed_too_cache().stats().misses, 1);
}
