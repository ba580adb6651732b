//! Keys and values of any size and alignment come back whole, and are dropped exactly once.

use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use cacheable_runtime::{Cache, cacheable};

trait Contents: Copy + Debug + Eq + Send + Sync + 'static {}

impl<T: Copy + Debug + Eq + Send + Sync + 'static> Contents for T {}

static ALIVE: AtomicI64 = AtomicI64::new(0);

/// Has the layout of `T`, and counts its copies.
#[derive(Debug, PartialEq, Eq)]
struct Counted<T>(T);

impl<T> Counted<T> {
    fn new(contents: T) -> Self {
        ALIVE.fetch_add(1, SeqCst);
        Self(contents)
    }
}

impl<T: Copy> Clone for Counted<T> {
    fn clone(&self) -> Self {
        assert!(std::ptr::from_ref(self).is_aligned());
        Self::new(self.0)
    }
}

impl<T> Drop for Counted<T> {
    fn drop(&mut self) {
        assert!(std::ptr::from_ref(self).is_aligned());
        ALIVE.fetch_sub(1, SeqCst);
    }
}

impl<T> Hash for Counted<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(align(512))]
struct Aligned<T>(T);

struct Rows {
    cache: Cache,
}

impl Rows {
    #[cacheable(capacity = 20, null_capacity = 5, skip(row))]
    fn by_id<K: Contents, V: Contents>(
        &self,
        id: u8,
        _rest: &Counted<K>,
        row: V,
    ) -> Option<Counted<V>> {
        (!id.is_multiple_of(4)).then(|| Counted::new(row))
    }

    #[cacheable]
    fn fragile(&self, _id: u8) -> Option<Fragile> {
        None
    }
}

fn churn<K: Contents, V: Contents>(key: K, row: V) {
    let (rows, key) = (Rows { cache: Cache::new() }, Counted::new(key));
    let handle = rows.by_id_cache::<K, V>();
    for id in 0..120_u8 {
        let expected = (!id.is_multiple_of(4)).then(|| Counted::new(row));
        (0..2).for_each(|_| assert_eq!(rows.by_id(id, &key, row), expected));
        match id {
            60 => drop(handle.clear()),
            _ if id % 7 == 0 => drop(handle.invalidate((id, &key))),
            _ if id % 5 == 0 => drop(handle.put((id, &key), expected)),
            _ => {}
        }
    }
    let stats = handle.stats();
    assert_eq!((stats.hits + stats.null_hits, stats.loads), (120, 120));
    drop((handle, rows, key));
    assert_eq!(ALIVE.load(SeqCst), 0);
}

fn churn_every_value(key: impl Contents) {
    churn(key, ());
    churn(key, 7_u8);
    churn(key, u128::MAX - 7);
    churn(key, Aligned(()));
    churn(key, Aligned(7_u8));
    churn(key, [7_u8; 20_001]);
}

#[test]
fn entries_of_every_layout_come_back_whole_and_are_dropped_once() {
    churn_every_value(());
    churn_every_value([1_u8; 3]);
    churn_every_value(Aligned(1_u8));
    churn_every_value([1_u8; 10_001]);
}

/// The first of these to be dropped after the flag is set panics.
#[derive(Clone)]
struct Fragile(Arc<AtomicBool>);

impl Drop for Fragile {
    fn drop(&mut self) {
        assert!(!self.0.swap(false, SeqCst), "a drop panics");
    }
}

#[test]
fn a_panicking_drop_leaks_no_other_value() {
    let (rows, flag) = (Rows { cache: Cache::new() }, Arc::new(AtomicBool::new(false)));
    (0..40).for_each(|id| drop(rows.fragile_cache().put(id, Some(Fragile(flag.clone())))));
    assert!(rows.fragile(0).is_some());
    flag.store(true, SeqCst);
    assert!(catch_unwind(AssertUnwindSafe(|| rows.cache.clear())).is_err());
    assert_eq!(Arc::strong_count(&flag), 1);
}
