//! The mistakes that an audit is there to find.

use std::time::Duration;

use cacheable_runtime::{Cache, Guard, cacheable};

use crate::shop::{Price, Shop};
use crate::support::now;

#[derive(Clone)]
struct Opaque(u64);

impl Shop {
    #[cacheable(reads(Price { id }))]
    fn with_next(&self, id: u64) -> Option<u64> {
        Some(self.select(id)? + self.select(id + 1)?)
    }

    #[cacheable(skip(tenant))]
    fn of_tenant(&self, tenant: u64) -> Option<u64> {
        self.select(tenant)
    }

    #[cacheable(tenant = 1)]
    fn scoped(&self, id: u64) -> Option<u64> {
        self.select(id)
    }

    #[cacheable]
    fn opaque(&self, id: u64) -> Option<Opaque> {
        self.select(id).map(Opaque)
    }

    #[cacheable]
    fn nan(&self) -> Option<f64> {
        Some(f64::NAN)
    }
}

#[test]
fn a_write_behind_the_caches_back_is_a_mismatch_once_settle_has_passed() {
    let shop = Shop::audited();
    shop.update(4711, 1234);
    shop.price(4711);
    shop.update(4711, 5678);
    assert_eq!(shop.price(4711), Some(5678));
    assert_eq!(shop.price_cache().peek(4711), None);
    shop.pass(1_999);
    assert_eq!(shop.stats("price").audit_mismatches, 0);
    shop.pass(1);
    assert_eq!(shop.stats("price").audit_mismatches, 1);
    let [alarm] = &shop.alarms()[..] else { panic!("{:?}", shop.alarms()) };
    assert!(alarm.to_string().starts_with("Shop::price: a cached value was wrong"));
    assert!(["4711", "1234", "5678"].iter().all(|text| !format!("{alarm:?}").contains(text)));
}

#[test]
fn a_missing_read_is_found() {
    let shop = Shop::audited();
    shop.with_next(1);
    shop.reprice(2, 21);
    assert_eq!(shop.with_next(1), Some(31));
    assert_eq!(shop.verdict(), (1, 1));
}

#[test]
fn a_tenant_left_out_of_the_key_is_found_although_audits_keep_dropping_the_entry() {
    let shop = Shop::audited();
    for _ in 0..10 {
        assert_eq!((shop.of_tenant(1), shop.of_tenant(2)), (Some(10), Some(20)));
        shop.pass(500);
    }
    assert!(!shop.alarms().is_empty(), "the calls alone raise it");
    assert_eq!(shop.verdict(), (10, 3));
    assert_eq!(shop.alarms()[0].method, "Shop::of_tenant");
}

#[test]
fn a_drop_reaches_outer_entries_and_excuses_nothing() {
    let shop = Shop::audited();
    shop.doubled(1);
    shop.doubled(2);
    shop.scoped(1);
    shop.update(1, 11);
    shop.update(2, 21);
    assert_eq!((shop.doubled(1), shop.price(2), shop.scoped(1)), (Some(22), Some(21), Some(11)));
    assert_eq!(shop.doubled_cache().peek(2), None);
    assert_eq!(shop.verdict(), (4, 4));
    assert_eq!(shop.alarms().len(), 3, "one for each method");
}

#[test]
fn writes_that_are_late_early_or_elsewhere_excuse_nothing() {
    let shop = Shop::audited();
    shop.reprice(1, 11);
    shop.pass(4_000);
    shop.price(1);
    shop.update(1, 12);
    shop.price(1);
    shop.reprice(2, 21);
    shop.pass(2_000);
    shop.reprice(1, 13);
    assert_eq!(shop.verdict(), (1, 1));
}

#[test]
fn null_markers_and_guards_are_audited() {
    let shop = Shop::audited();
    shop.price(4);
    let mut guard = shop.plain_cache().load_guard(Guard::bitmap(Duration::from_secs(600)));
    (1..=3).for_each(|id| guard.add(id));
    guard.finish().unwrap();
    assert_eq!(shop.plain(4), None);
    shop.update(4, 40);
    assert_eq!((shop.price(4), shop.plain(4), shop.plain(4)), (Some(40), Some(40), Some(40)));
    assert_eq!((shop.stats("price").null_hits, shop.stats("plain").guard_rejections), (1, 2));
    assert_eq!(shop.verdict(), (2, 2));
}

#[test]
fn a_batch_is_audited_beside_its_misses() {
    let shop = Shop::audited();
    now(shop.fetch_many(&[1, 2, 4])).unwrap();
    shop.update(4, 40);
    shop.prices.lock().unwrap().remove(&1);
    assert_eq!(now(shop.fetch_many(&[1, 2, 3, 4])), Ok([(2, 20), (3, 30), (4, 40)].into()));
    assert_eq!((shop.stats("fetch").audits, shop.stats("fetch").calls()), (3, 7));
    assert_eq!(shop.verdict(), (2, 2));
}

#[test]
fn values_that_cannot_be_compared_are_unchecked() {
    let shop = Shop::audited();
    shop.opaque(1);
    shop.nan();
    shop.update(1, 11);
    assert_eq!(shop.opaque(1).unwrap().0, 11);
    shop.nan();
    assert_eq!((shop.stats("opaque").audit_unchecked, shop.stats("nan").audit_unchecked), (1, 1));
    assert_eq!(shop.verdict(), (0, 0));
}

#[test]
fn suspects_are_bounded() {
    let shop = Shop::audited();
    for id in 100..2_100 {
        shop.price(id);
        shop.update(id, 1);
        shop.price(id);
    }
    assert_eq!(shop.verdict(), (2_000, 1_024));
}

#[test]
fn a_share_out_of_range_is_refused() {
    for share in [-0.1, 1.5, f64::NAN] {
        let panic = std::panic::catch_unwind(|| drop(Cache::builder().audit(share))).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains("give a fraction from 0 to 1"));
    }
}

#[cfg(feature = "metrics")]
#[test]
fn the_counters_are_published() {
    let shop = Shop::audited();
    shop.scoped(1);
    shop.update(1, 11);
    shop.scoped(1);
    shop.pass(2_000);
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || shop.cache.publish_metrics());
    let page = recorder.handle().render();
    for name in ["audits", "audit_differences", "audit_mismatches"] {
        assert!(page.contains(&format!(r#"cacheable_{name}_total{{method="Shop::scoped"}} 1"#)));
    }
}
