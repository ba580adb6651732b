//! What an audited call answers, and what it costs the database.

use std::time::Duration;

use cacheable_runtime::{Cache, Guard, Limits, cacheable};

use crate::shop::Shop;
use crate::support::{Down, Task, eventually, now};

impl Shop {
    #[cacheable]
    fn checked(&self, id: u64) -> Result<Option<u64>, Down> {
        self.try_select(id)
    }

    #[cacheable]
    fn or_zero(&self, id: u64) -> Option<u64> {
        self.checked(id).unwrap_or(Some(0))
    }

    #[cacheable(ttl = "10s", refresh = "5s", stale = "1h")]
    fn aging(&self, id: u64) -> Result<Option<u64>, Down> {
        self.try_select(id)
    }

    #[cacheable(defer = true, fallback = |_| Some(0))]
    fn deferred(&self, id: u64) -> Option<u64> {
        self.select(id)
    }
}

#[test]
fn the_share_says_how_many_hits_run_the_body() {
    for (share, expected) in [(0.0, 0..=0), (0.1, 800..=1_200), (1.0, 10_000..=10_000)] {
        fastrand::seed(7);
        let shop = Shop::with(Cache::builder().audit(share));
        (0..=10_000).for_each(|_| assert_eq!(shop.plain(1), Some(10)));
        let stats = shop.stats("plain");
        assert!(expected.contains(&stats.audits), "{} audits at {share}", stats.audits);
        assert_eq!((stats.hits, stats.misses), (10_000, 1));
        assert_eq!(shop.queries.count(), stats.audits + 1);
    }
}

#[test]
fn an_audit_does_not_lengthen_an_entrys_life() {
    let shop = Shop::audited();
    shop.plain(1);
    shop.pass(299_999);
    shop.plain(1);
    assert_eq!(shop.plain_cache().peek(1), Some(Some(10)));
    shop.pass(1);
    assert_eq!((shop.plain_cache().peek(1), shop.stats("plain").entries), (None, 0));
}

#[test]
fn a_body_that_fails_leaves_the_hit() {
    let shop = Shop::audited();
    let ask = || (shop.checked(1), shop.checked(4), now(shop.fetch(1)), now(shop.fetch_many(&[2])));
    let before = ask();
    shop.go_down();
    assert_eq!(ask(), before);
    assert_eq!((shop.stats("checked").audit_skips, shop.stats("fetch").audit_skips), (2, 2));
    assert_eq!(shop.verdict(), (0, 0));
}

#[test]
fn a_nested_failure_leaves_the_hit() {
    let shop = Shop::audited();
    shop.or_zero_cache().put(1, Some(10));
    shop.go_down();
    assert_eq!(shop.or_zero(1), Some(10));
    assert_eq!((shop.stats("or_zero").audit_skips, shop.verdict()), (1, (0, 0)));
}

#[test]
fn a_timeout_leaves_the_hit() {
    let shop = Shop::audited();
    now(shop.fetch(1)).unwrap();
    shop.gate.close();
    let mut audit = Task::start(shop.fetch(1));
    assert!(!audit.is_done());
    shop.pass(1_000);
    assert_eq!(audit.finish(), Ok(Some(10)));
}

#[test]
fn an_audit_does_not_queue_for_a_permit() {
    let shop = Shop { limits: Limits::builder().max_concurrent(1).build(), ..Shop::audited() };
    now(shop.fetch(1)).unwrap();
    shop.gate.close();
    let _holder = Task::start(shop.fetch(2));
    assert_eq!(now(shop.fetch(1)), Ok(Some(10)));
    let stats = shop.stats("fetch");
    assert_eq!((stats.audit_skips, stats.refusals(), shop.queries.count()), (1, 0, 2));
}

#[test]
fn audits_keep_to_the_rate() {
    let shop = Shop::audited();
    let limits = Limits::builder().clock(shop.clock.clone()).per_second(5).build();
    let shop = Shop { limits, ..shop };
    (0..20).for_each(|_| assert_eq!(now(shop.fetch(1)), Ok(Some(10))));
    assert_eq!((shop.queries.count(), shop.stats("fetch").audit_skips), (2, 18));
}

#[test]
fn an_audited_hit_is_not_deferred() {
    let shop = Shop::audited();
    shop.deferred_cache().put(1, Some(10));
    let guard = Guard::bitmap(Duration::from_secs(600));
    shop.deferred_cache().load_guard(guard).finish().unwrap();
    assert_eq!((shop.deferred(1), shop.deferred(4)), (Some(10), None));
    assert_eq!(shop.stats("deferred").audits, 2);
}

#[test]
fn refresh_and_stale_work_as_without_an_audit() {
    let shop = Shop::audited();
    shop.aging(1).unwrap();
    shop.pass(5_000);
    shop.update(1, 11);
    assert_eq!(shop.aging(1), Ok(Some(10)));
    eventually("it is refreshed", || shop.aging_cache().peek(1) == Some(Some(11)));
    assert_eq!((shop.aging(1), shop.stats("aging").audits), (Ok(Some(11)), 1));
    shop.go_down();
    shop.pass(10_000);
    assert_eq!((shop.aging(1), shop.stats("aging").stale_hits), (Ok(Some(11)), 1));
}
