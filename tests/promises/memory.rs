//! What is removed or has expired is freed soon, and what is large counts as large.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::{panic, thread};

use allocation_counter::measure;
use cacheable_runtime::cacheable;

use crate::repo::{Repo, SECOND};

const MIB: u64 = 1 << 20;

/// Adds up the values that have been loaded and not yet dropped.
#[derive(Default)]
struct Scale {
    now: AtomicU64,
    most: AtomicU64,
    /// Makes the next drop panic.
    is_armed: AtomicBool,
}

struct Blob(u64, Arc<Scale>);

impl Drop for Blob {
    fn drop(&mut self) {
        self.1.now.fetch_sub(self.0, SeqCst);
        if self.1.is_armed.swap(false, SeqCst) {
            panic::resume_unwind(Box::new(()));
        }
    }
}

fn blob(bytes: u64, scale: &Arc<Scale>) -> Option<Arc<Blob>> {
    scale.most.fetch_max(scale.now.fetch_add(bytes, SeqCst) + bytes, SeqCst);
    Some(Arc::new(Blob(bytes, Arc::clone(scale))))
}

impl Repo {
    #[cacheable(capacity = 64 << 20, weigh = |blob| blob.0, skip(bytes, scale), ttl = "1s")]
    fn blob(&self, _id: u64, bytes: u64, scale: &Arc<Scale>) -> Option<Arc<Blob>> {
        blob(bytes, scale)
    }

    #[cacheable(capacity = 4, skip(scale))]
    fn one_of_four(&self, _id: u64, scale: &Arc<Scale>) -> Option<Arc<Blob>> {
        blob(1, scale)
    }

    #[cacheable(weigh = |bytes| *bytes)]
    fn weighed_without_capacity(&self, bytes: u64) -> Option<u64> {
        Some(bytes)
    }

    #[cacheable(capacity = 100_000, ttl = "1s")]
    fn plentiful(&self, id: u64) -> Option<u64> {
        Some(id)
    }

    #[cacheable]
    fn absent(&self, _text: &str) -> Option<u64> {
        None
    }
}

/// With a second reader on record, removals wait for a fence.
fn once_on_another_thread(call: impl FnOnce() + Send) {
    thread::scope(|threads| threads.spawn(call).join().unwrap());
}

#[test]
fn removed_values_wait_to_be_freed_by_weight_and_not_by_count() {
    let (repo, scale) = (Repo::new(), Arc::<Scale>::default());
    (0..5_000).for_each(|id| drop(repo.blob(id, 100, &scale)));
    once_on_another_thread(|| drop(repo.blob(0, 100, &scale)));
    (5_000..6_000).for_each(|id| drop(repo.blob(id, 4 * MIB, &scale)));
    assert!((64 * MIB..=80 * MIB).contains(&scale.most.load(SeqCst)));
}

#[test]
fn two_hundred_busy_threads_do_not_keep_removed_values_alive() {
    let (repo, scale, start) = (&Repo::new(), &Arc::<Scale>::default(), &Barrier::new(200));
    thread::scope(|threads| {
        for seed in 0..200 {
            threads.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed);
                start.wait();
                (0..1_000).for_each(|_| drop(repo.blob(rng.u64(..8_192), 16 << 10, scale)));
            });
        }
    });
    assert!((60 * MIB..=96 * MIB).contains(&scale.most.load(SeqCst)));
}

#[test]
fn few_removed_values_wait_beside_a_small_cache() {
    let (repo, scale) = (Repo::new(), Arc::<Scale>::default());
    once_on_another_thread(|| drop(repo.one_of_four(0, &scale)));
    (0..500).for_each(|id| drop(repo.one_of_four(id, &scale)));
    assert!(scale.most.load(SeqCst) <= 4 + 16);
}

#[test]
fn a_large_value_finds_room_among_small_ones_in_other_shards() {
    let (repo, scale) = (Repo::new(), Arc::<Scale>::default());
    for (round, bytes) in [4 * MIB, 30 * MIB, 63 * MIB].into_iter().cycle().take(30).enumerate() {
        repo.cache.clear();
        (1..900 + 7 * round as u64).for_each(|id| drop(repo.blob(id, 64 << 10, &scale)));
        repo.blob(0, bytes, &scale);
        assert!(repo.blob_cache().peek(0).is_some());
        assert!((60 * MIB..=64 * MIB).contains(&repo.blob_cache().stats().weight));
    }
}

#[test]
fn a_drop_that_panics_during_eviction_loses_no_capacity() {
    let (repo, scale) = (Repo::new(), Arc::<Scale>::default());
    let fill = |first| (first..first + 200).for_each(|id| drop(repo.blob(id, MIB, &scale)));
    for round in 1..20 {
        fill(round * 1_000);
        scale.is_armed.store(true, SeqCst);
        let evicting = panic::AssertUnwindSafe(|| repo.blob(round, 6 * MIB, &scale));
        assert!(panic::catch_unwind(evicting).is_err());
    }
    repo.cache.clear();
    fill(0);
    assert_eq!(repo.blob_cache().stats().entries, 64);
}

#[test]
fn shards_together_hold_exactly_the_capacity_and_evict_nothing_below_it() {
    let repo = Repo::new();
    for (ids, evictions) in [(0..100_000, 0), (100_000..120_000, 20_000)] {
        ids.for_each(|id| assert_eq!(repo.plentiful(id), Some(id)));
        let stats = repo.plentiful_cache().stats();
        assert_eq!((stats.entries, stats.evictions), (100_000, evictions));
    }
}

#[test]
fn other_methods_free_what_has_expired_in_one_that_is_not_called_again() {
    let (repo, scale) = (Repo::new(), Arc::<Scale>::default());
    (0..10_000).for_each(|id| drop(repo.blob(id, 1_000, &scale)));
    repo.clock.advance(2 * SECOND);
    scale.is_armed.store(true, SeqCst);
    (0..100).for_each(|id| assert!(repo.blocking(id).is_some(), "the panic is not theirs"));
    repo.clock.advance(2 * SECOND);
    (0..100).for_each(|id| _ = repo.blocking_cache().invalidate(id));
    assert_eq!(scale.now.load(SeqCst), 0);
}

#[test]
fn the_memory_of_expired_entries_is_given_back() {
    let repo = Repo::new();
    let usage = measure(|| {
        (0..100_000).for_each(|id| assert_eq!(repo.plentiful(id), Some(id)));
        repo.clock.advance(2 * SECOND);
        assert_eq!(repo.plentiful_cache().stats().entries, 0);
    });
    assert!(usage.bytes_current < usage.bytes_max as i64 / 50, "{usage:?}");
}

#[test]
fn long_keys_count_against_the_bounds() {
    let (repo, padding) = (Repo::new(), "x".repeat(8_000));
    let flood = || (0..12_000).for_each(|id| _ = repo.absent(&format!("{id}{padding}")));
    assert!(measure(flood).bytes_max < 10 * MIB);
}

#[test]
fn values_that_can_never_fit_are_counted() {
    let repo = Repo::new();
    for bytes in [300, 50_000, 50_000] {
        assert_eq!(repo.weighed_without_capacity(bytes), Some(bytes));
    }
    let stats = repo.weighed_without_capacity_cache().stats();
    assert_eq!((stats.oversized_values, stats.weight), (2, 300));
}
