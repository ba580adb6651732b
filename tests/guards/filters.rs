//! What a finished guard stops and lets through.

use std::time::Duration;

use cacheable_runtime::{Cache, Guard, GuardError, cacheable};

use crate::table::{HOUR, Table, every_kind};

impl Table {
    #[cacheable]
    fn by_parts(&self, name: &str, tags: &[u8], note: Option<&str>) -> Vec<usize> {
        vec![name.len(), tags.len(), note.iter().len()]
    }

    #[cacheable]
    fn by_offset(&self, offset: i32) -> Option<i32> {
        Some(offset)
    }
}

#[test]
fn a_guard_passes_every_row_and_stops_the_rest_without_markers() {
    for guard in every_kind() {
        let table = Table::with((0..2_000).step_by(2));
        let report = table.scan(guard).finish().unwrap();
        assert_eq!((report.keys, report.overfilled), (1_000, false));
        (0..2_000).for_each(|id| assert_eq!(table.by_id(id), (id % 2 == 0).then_some(id)));
        let stats = table.by_id_cache().stats();
        assert_eq!((stats.loads, stats.guard_rejections, stats.null_entries), (1_000, 1_000, 0));
        assert_eq!((stats.guards, stats.overfilled_guards), (1, 0));
    }
}

#[test]
fn a_bloom_filter_keeps_near_its_rate() {
    let table = Table::with(0..20_000);
    table.scan(Guard::bloom(20_000, 0.01, HOUR)).finish().unwrap();
    (20_000..120_000).for_each(|id| assert_eq!(table.by_id(id), None));
    assert!(table.queries.count() < 1_500, "{} got through", table.queries.count());
}

#[test]
fn a_rejection_allocates_nothing() {
    for guard in every_kind() {
        let table = Table::guarded(guard);
        table.insert(4);
        assert!(table.is_guarded());
        let flood = || (100..1_100).for_each(|id| assert_eq!(table.by_id(id), None));
        assert_eq!(allocation_counter::measure(flood).count_total, 0);
    }
}

#[test]
fn a_batch_asks_only_for_keys_that_may_exist() {
    for guard in every_kind() {
        let table = Table::guarded(guard);
        assert_eq!(table.by_ids(&[7, 8]), [].into());
        assert_eq!(table.by_ids(&[1, 7, 3, 8]), [(1, 1), (3, 3)].into());
        assert_eq!((table.queries.count(), table.by_id_cache().stats().loads), (2, 1));
    }
}

#[test]
fn borrowed_and_compound_keys_can_be_guarded() {
    for guard in [Guard::bloom(10, 1e-12, HOUR), Guard::exact(HOUR)] {
        let table = Table::with([]);
        let mut loader = table.by_parts_cache().load_guard(guard);
        loader.add(("ada", &[1, 2], None));
        loader.finish().unwrap();
        table.by_parts_cache().invalidate(("bob", &[], Some("new")));
        assert_eq!(table.by_parts("ada", &[1, 2], None), [3, 2, 0]);
        assert_eq!(table.by_parts("bob", &[], Some("new")), [3, 0, 1]);
        assert!(table.by_parts("ada", &[1, 2], Some("")).is_empty());
    }
}

#[test]
fn a_bitmap_holds_negative_and_extreme_keys() {
    let table = Table::with([]);
    let mut loader = table.by_offset_cache().load_guard(Guard::bitmap(HOUR));
    let rows = [i32::MIN, -1, i32::MAX];
    rows.into_iter().for_each(|offset| loader.add(offset));
    loader.finish().unwrap();
    assert_eq!(rows.map(|offset| table.by_offset(offset)), rows.map(Some));
    assert_eq!([0, 1, -2].map(|offset| table.by_offset(offset)), [None; 3]);
}

#[test]
fn a_guard_covers_only_the_tenant_that_it_was_built_for() {
    for guard in every_kind() {
        let first = Table::guarded(guard);
        let tenants: Vec<_> = (1..20).map(|tenant| first.of_tenant(tenant)).collect();
        for table in &tenants {
            table.insert_unannounced(100 + u64::from(table.tenant));
            assert!(!table.is_guarded());
            table.scan(guard).finish().unwrap();
        }
        for table in &tenants {
            assert!(table.is_guarded() && table.by_id(100 + u64::from(table.tenant)).is_some());
        }
        assert!(first.is_guarded() && first.by_id(1).is_some());
        assert_eq!(first.by_id_cache().stats().guards, 20);
    }
}

#[test]
fn max_age_counts_from_the_start_of_the_scan() {
    for guard in every_kind() {
        let table = Table::with(1..=3);
        let scan = table.scan(guard);
        table.insert_unannounced(4);
        table.clock.advance(HOUR - Duration::from_secs(1));
        scan.finish().unwrap();
        assert_eq!(table.by_id(4), None);
        table.clock.advance(Duration::from_secs(1));
        assert_eq!((table.by_id(4), table.by_id_cache().stats().guards), (Some(4), 0));
    }
}

#[test]
fn an_overfilled_filter_is_reported_and_hides_nothing() {
    let table = Table::with(0..5_000);
    assert!(table.scan(Guard::bloom(100, 0.01, HOUR)).finish().unwrap().overfilled);
    assert!((0..5_000).all(|id| table.by_id(id).is_some()));
    assert_eq!(table.by_id_cache().stats().overfilled_guards, 1);
}

#[test]
fn a_filter_of_any_rate_is_overfilled_by_too_many_keys_alone() {
    for rate in [0.01, 0.3, 0.5, 0.7, 0.9] {
        let guard = Guard::bloom(2_000, rate, HOUR);
        let is_overfilled = |rows| Table::with(0..rows).scan(guard).finish().unwrap().overfilled;
        assert_eq!([2_000, 6_000].map(is_overfilled), [false, true], "at a rate of {rate}");
    }
}

#[test]
fn a_filter_that_writes_overfill_is_reported() {
    let table = Table::guarded(Guard::bloom(100, 0.01, HOUR));
    (0..500).for_each(|_| table.insert(1));
    assert_eq!(table.by_id_cache().stats().overfilled_guards, 0);
    (0..500).for_each(|id| table.insert(id));
    assert_eq!(table.by_id_cache().stats().overfilled_guards, 1);
}

#[test]
fn a_nonsensical_guard_is_refused_by_name_and_leaves_the_old_one() {
    let table = Table::guarded(Guard::exact(HOUR));
    let refusal = |guard| table.scan(guard).finish().unwrap_err();
    assert_eq!(refusal(Guard::bloom(0, 0.01, HOUR)), GuardError::NoKeysExpected);
    assert_eq!(refusal(Guard::bloom(usize::MAX, 0.01, HOUR)), GuardError::TooLarge);
    assert_eq!(refusal(Guard::exact(Duration::ZERO)), GuardError::TooOld);
    for rate in [0.0, 1.0, -0.1, 5.0, f64::NAN, f64::INFINITY] {
        let message = refusal(Guard::bloom(10, rate, HOUR)).to_string();
        assert!(message.starts_with(&format!("`false_positive_rate` is {rate};")), "{message}");
    }
    assert!(table.is_guarded());
}

#[test]
fn extreme_but_sensible_settings_hide_no_row() {
    for rate in [f64::MIN_POSITIVE, 1.0 - f64::EPSILON] {
        let table = Table::guarded(Guard::bloom(1, rate, Duration::MAX));
        assert!((1..=3).all(|id| table.by_id(id).is_some()));
    }
}

#[test]
fn a_disabled_cache_is_never_guarded() {
    let mut table = Table::with([]);
    table.cache = Cache::disabled();
    table.scan(Guard::exact(HOUR)).finish().unwrap();
    assert!(!table.is_guarded());
}
