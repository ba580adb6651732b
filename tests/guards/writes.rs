//! A guard hides no row that was written through the cache.

use std::time::Duration;

use cacheable_runtime::{Guard, GuardError};

use crate::support::{Task, now};
use crate::table::{HOUR, Table, every_kind};

#[test]
fn every_kind_of_write_admits_a_key_that_no_lookup_has_found() {
    let writes: [fn(&Table); 7] = [
        |table| table.insert(9),
        |table| drop(table.by_id_cache().invalidate(9)),
        |table| drop(table.by_id_cache().invalidate_on_drop(9)),
        |table| drop(table.by_id_cache().put(9, Some(9))),
        |table| table.by_id_cache().preload().add(9, Some(9)),
        |table| now(table.insert_slowly(9)),
        |table| assert_eq!(now(table.create(9, Ok(9))), Ok(9)),
    ];
    for (guard, write) in every_kind().into_iter().flat_map(|guard| writes.map(|w| (guard, w))) {
        let table = Table::guarded(guard);
        table.gate.open();
        assert_eq!(table.by_id(9), None);
        table.insert_unannounced(9);
        write(&table);
        // Once any entry has expired, only the guard decides.
        table.clock.advance(HOUR / 2);
        assert_eq!(table.by_id(9), Some(9));
        assert!(table.is_guarded());
    }
}

#[test]
fn an_exact_guard_takes_any_number_of_writes() {
    for guard in [Guard::bitmap(HOUR), Guard::exact(HOUR)] {
        let table = Table::guarded(guard);
        (0..10_000).for_each(|id| table.insert(id));
        assert!((0..10_000).all(|id| table.by_id(id).is_some()));
        assert_eq!(table.by_id_cache().stats().overfilled_guards, 0);
    }
}

#[test]
fn a_write_that_spans_a_whole_rebuild_is_admitted() {
    for guard in every_kind() {
        let table = Table::guarded(guard);
        let write = Task::start(table.insert_slowly(9));
        table.scan(guard).finish().unwrap();
        table.gate.open();
        write.finish();
        assert_eq!(table.by_id(9), Some(9));
    }
}

#[test]
fn a_cancelled_write_that_commits_after_the_next_scan_is_not_hidden() {
    for guard in every_kind() {
        let table = Table::guarded(guard);
        drop(Task::start(table.insert_slowly(9)));
        table.scan(guard).finish().unwrap();
        table.insert_unannounced(9);
        assert_eq!(table.by_id(9), Some(9));
        assert!(table.is_guarded());
    }
}

#[test]
fn a_write_that_never_learns_its_key_opens_its_tenants_guard_until_a_rebuild() {
    for guard in every_kind() {
        let table = Table::guarded(guard);
        let neighbour = table.of_tenant(1);
        neighbour.scan(guard).finish().unwrap();
        let overtaken = table.scan(guard);
        table.gate.open();
        now(table.create(9, Err(()))).unwrap_err();
        assert_eq!(overtaken.finish(), Err(GuardError::Outdated));
        assert_eq!(table.by_id(9), Some(9));
        assert!(!table.is_guarded() && neighbour.is_guarded());
        table.scan(guard).finish().unwrap();
        assert!(table.is_guarded());
    }
}

#[test]
fn no_guard_is_built_while_a_write_to_an_unknown_key_may_yet_commit() {
    for guard in every_kind() {
        let table = Table::guarded(guard);
        drop(Task::start(table.create(9, Ok(9))));
        assert_eq!(table.scan(guard).finish(), Err(GuardError::Outdated));
        assert!(!table.is_guarded());
        table.clock.advance(Duration::from_secs(10));
        table.scan(guard).finish().unwrap();
    }
}
