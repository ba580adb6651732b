//! A call that starts after a write has returned sees nothing older.

use shuttle::future::{block_on, yield_now};

use super::{Count, cache, cancel, check, race};
use crate::{Cache, cache_evict, cacheable};

/// One row, and cached methods that read it directly or through each other.
struct Table {
    cache: Cache,
    version: Count,
    /// The number of writes that have returned.
    acknowledged: Count,
}

impl Table {
    fn new() -> Self {
        Self { cache: cache(), version: Count::default(), acknowledged: Count::default() }
    }

    #[cacheable]
    fn row(&self) -> Option<u64> {
        Some(self.version.get())
    }

    #[cacheable]
    fn page(&self) -> Option<u64> {
        let row = self.row();
        // Lingering gives other callers the chance to join this load.
        (0..12).for_each(|_| shuttle::thread::sleep(std::time::Duration::ZERO));
        row
    }

    #[cacheable]
    fn site(&self) -> Option<u64> {
        self.page()
    }

    #[cacheable(lock = false)]
    fn unlocked_row(&self) -> Option<u64> {
        Some(self.version.get())
    }

    #[cacheable]
    async fn slow_row(&self) -> Option<u64> {
        let version = self.version.get();
        yield_now().await;
        Some(version)
    }

    #[cache_evict(self.page(), self.row())]
    fn evict_page_and_row(&self) {}

    /// The other targets stretch the step, so that whole calls fit between its parts.
    #[cache_evict(
        self.site(),
        self.slow_row(),
        self.slow_row(),
        self.page(),
        self.slow_row(),
        self.slow_row(),
        self.row()
    )]
    fn evict_all_three(&self) {}

    fn write<R>(&self, tell_cache: impl FnOnce(u64) -> R) {
        tell_cache(self.version.up());
        self.acknowledged.up();
    }

    fn expect_current(&self, read: impl Fn(&Self) -> Option<u64>) {
        let oldest_allowed = self.acknowledged.get();
        assert!(read(self) >= Some(oldest_allowed), "a read saw a version from before a write");
    }
}

/// Races one writer with three readers, and reads again when all is quiet.
fn check_write(write: fn(&Table), read: fn(&Table)) {
    check(move || read(&race(Table::new(), &[read, read, write, read])));
}

fn read_row(table: &Table) {
    table.expect_current(Table::row);
}

#[test]
fn invalidate_beats_a_running_load() {
    check_write(|table| table.write(|_| table.row_cache().invalidate(())), read_row);
}

#[test]
fn put_beats_a_running_load() {
    check_write(|table| table.write(|new| table.row_cache().put((), Some(new))), read_row);
}

#[test]
fn clearing_a_method_beats_a_running_load() {
    check_write(|table| table.write(|_| table.row_cache().clear()), read_row);
}

#[test]
fn invalidate_beats_loads_that_take_no_lock() {
    check_write(
        |table| table.write(|_| table.unlocked_row_cache().invalidate(())),
        |table| table.expect_current(Table::unlocked_row),
    );
}

#[test]
fn invalidate_beats_a_preload() {
    check(|| {
        let preload: fn(&Table) = |table| {
            let mut preload = table.row_cache().preload();
            preload.add((), Some(table.version.get()));
        };
        let write: fn(&Table) = |table| table.write(|_| table.row_cache().invalidate(()));
        read_row(&race(Table::new(), &[preload, write, read_row]));
    });
}

#[test]
fn invalidate_beats_a_load_that_changes_hands() {
    check(|| {
        let read: fn(&Table) = |table| table.expect_current(|table| block_on(table.slow_row()));
        let write: fn(&Table) = |table| table.write(|_| table.slow_row_cache().invalidate(()));
        read(&race(Table::new(), &[|table| cancel(table.slow_row()), read, write, read]));
    });
}

#[test]
fn an_evicted_method_does_not_refill_from_another_target() {
    check(|| {
        let table = Table::new();
        table.page();
        let read: fn(&Table) = |table| table.expect_current(Table::page);
        let write: fn(&Table) = |table| table.write(|_| table.evict_page_and_row());
        read(&race(table, &[read, write, read]));
    });
}

#[test]
fn clearing_a_cache_is_one_step_for_all_its_methods() {
    check(|| {
        let table = Table::new();
        table.page();
        let read: fn(&Table) = |table| table.expect_current(Table::page);
        read(&race(table, &[read, |table| table.write(|_| table.cache.clear()), read]));
    });
}

#[test]
fn an_evicted_method_does_not_refill_from_a_load_that_began_halfway_through_the_step() {
    check(|| {
        let table = Table::new();
        table.site();
        let read: fn(&Table) = |table| (0..4).for_each(|_| table.expect_current(Table::site));
        let read_page: fn(&Table) = |table| (0..12).for_each(|_| table.expect_current(Table::page));
        let write: fn(&Table) = |table| table.write(|_| table.evict_all_three());
        read(&race(table, &[write, read_page, read, read]));
    });
}

#[test]
fn clearing_a_cache_covers_a_method_that_is_first_used_meanwhile() {
    check(|| {
        let table = Table::new();
        table.row();
        let read: fn(&Table) = |table| table.expect_current(Table::page);
        read(&race(table, &[read, |table| table.write(|_| table.cache.clear())]));
    });
}
