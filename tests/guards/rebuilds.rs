use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use cacheable_runtime::{Guard, GuardError};

use crate::table::{HOUR, Table, every_kind};

#[test]
fn a_scan_that_is_unfinished_or_dropped_hides_nothing() {
    for guard in every_kind() {
        let table = Table::with(1..=3);
        let mut half = table.by_id_cache().load_guard(guard);
        half.add(1);
        assert_eq!(table.by_id(2), Some(2));
        drop(half);
        assert_eq!(table.by_id(3), Some(3));
        assert!(!table.is_guarded());
    }
}

#[test]
fn the_old_guard_stays_in_force_until_the_new_one_is_whole() {
    for guard in every_kind() {
        let table = Table::guarded(guard);
        table.insert_unannounced(4);
        drop(table.scan(guard));
        let scan = table.scan(guard);
        assert_eq!(table.by_id(4), None);
        scan.finish().unwrap();
        assert_eq!(table.by_id(4), Some(4));
        assert!(table.is_guarded());
    }
}

#[test]
fn a_row_inserted_during_a_rebuild_is_in_both_guards() {
    for guard in every_kind() {
        let table = Table::guarded(guard);
        let scan = table.scan(guard);
        table.insert(4);
        table.insert(5);
        assert_eq!(table.by_id(4), Some(4));
        scan.finish().unwrap();
        assert_eq!(table.by_id(5), Some(5));
    }
}

#[test]
fn of_two_scans_the_later_wins_whichever_ends_last() {
    for guard in every_kind() {
        let table = Table::with(1..=3);
        let earlier = table.scan(guard);
        table.insert_unannounced(4);
        table.clock.advance(Duration::from_secs(1));
        table.scan(guard).finish().unwrap();
        earlier.finish().unwrap();
        assert_eq!(table.by_id(4), Some(4));
    }
}

#[test]
fn a_clear_removes_the_guard_and_voids_a_running_scan() {
    for guard in every_kind() {
        let table = Table::guarded(guard);
        let scan = table.scan(guard);
        table.insert_unannounced(4);
        table.by_id_cache().clear();
        assert_eq!(scan.finish(), Err(GuardError::Outdated));
        assert_eq!(table.by_id(4), Some(4));
    }
}

#[test]
fn no_row_is_hidden_while_inserts_and_rebuilds_race() {
    const ROWS: u64 = 2_000;
    for guard in every_kind() {
        let (table, inserted) = (Table::guarded(guard), AtomicU64::new(3));
        thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for id in 4..=ROWS {
                    table.insert(id);
                    inserted.store(id, SeqCst);
                    thread::yield_now();
                }
            });
            while !writer.is_finished() {
                table.scan(guard).finish().unwrap();
                let newest = inserted.load(SeqCst);
                let recent = newest.saturating_sub(50).max(1)..=newest;
                recent.for_each(|id| assert_eq!(table.by_id(id), Some(id)));
            }
        });
        assert!((1..=ROWS).all(|id| table.by_id(id).is_some()));
    }
}

#[test]
fn each_of_many_tenants_pays_only_for_its_own_guard() {
    let bytes_per_tenant = |tenants: u32| {
        let table = Table::with([]);
        let guard = |tenant| table.of_tenant(tenant).scan(Guard::exact(HOUR)).finish().unwrap();
        let usage = allocation_counter::measure(|| (0..tenants).for_each(|it| _ = guard(it)));
        assert_eq!(table.by_id_cache().stats().guards, u64::from(tenants));
        usage.bytes_total / u64::from(tenants)
    };
    assert!(bytes_per_tenant(20_000) < 2 * bytes_per_tenant(200));
}
