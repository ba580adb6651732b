use std::collections::HashMap;
use std::ops::Range;

use super::*;

/// The least of a store: every key is its own id, and values and markers are bounded alike.
struct Store {
    policy: Policy,
    capacity: u64,
    entries: HashMap<u32, (AtomicU8, u32, Kind)>,
    totals: [u64; 2],
}

impl Entries for HashMap<u32, (AtomicU8, u32, Kind)> {
    fn uses(&self, id: u32) -> &AtomicU8 {
        &self[&id].0
    }
    fn hash(&self, id: u32) -> u32 {
        fastrand::Rng::with_seed(id.into()).u32(..)
    }
    fn weight(&self, id: u32) -> u32 {
        self[&id].1
    }
}

impl Store {
    fn new(capacity: u64) -> Self {
        Self { policy: Policy::new(capacity), capacity, entries: HashMap::new(), totals: [0; 2] }
    }

    fn read(&mut self, key: u32, weight: u32, kind: Kind) -> bool {
        if let Some((uses, ..)) = self.entries.get(&key) {
            uses.store(MAX_USES.min(uses.load(Relaxed) + 1), Relaxed);
            return true;
        }
        self.totals[kind as usize] += u64::from(weight);
        while self.totals[kind as usize] > self.capacity {
            let victim = self.policy.evict(kind, &self.entries).unwrap();
            assert_eq!(self.forget(victim).1, kind);
        }
        let hash = self.entries.hash(key);
        self.policy.insert(key, hash, weight, kind);
        self.entries.insert(key, (AtomicU8::new(0), weight, kind));
        false
    }

    fn hits(&mut self, keys: impl IntoIterator<Item = u32>) -> usize {
        let is_hit = |&key: &u32| self.read(key, 1, Kind::Value);
        keys.into_iter().filter(is_hit).count()
    }

    fn invalidate(&mut self, key: u32) {
        let (weight, _) = self.forget(key);
        self.policy.remove(key, self.entries.hash(key), weight);
    }

    fn forget(&mut self, key: u32) -> (u32, Kind) {
        let (_, weight, kind) = self.entries.remove(&key).unwrap();
        self.totals[kind as usize] -= u64::from(weight);
        (weight, kind)
    }
}

fn laps(keys: Range<u32>, count: usize) -> impl Iterator<Item = u32> {
    std::iter::repeat_n(keys, count).flatten()
}

#[test]
fn a_scan_leaves_hot_keys_cached() {
    let mut store = Store::new(100);
    store.hits(laps(0..50, 3).chain(1_000..5_000));
    assert_eq!(store.hits(0..50), 50);
}

#[test]
fn a_loop_larger_than_the_cache_keeps_most_of_the_cache_useful() {
    for keys in [210, 250, 400] {
        let mut store = Store::new(200);
        store.hits((1_000..2_000).chain(laps(0..keys, 30)));
        assert!(store.hits(laps(0..keys, 10)) > 1_850, "{keys} keys");
    }
}

#[test]
fn probation_grows_when_only_recency_counts() {
    let mut store = Store::new(200);
    let mut each_twice = |keys: Range<u32>| store.hits(keys.flat_map(|key| [key + 50, key]));
    each_twice(0..2_000);
    assert!(each_twice(2_000..3_000) > 900);
}

#[test]
fn a_newly_hot_key_soon_stays_in_a_full_cache() {
    for capacity in [2, 10, 1_000] {
        let mut store = Store::new(capacity.into());
        store.hits(laps(1..capacity + 1, 5));
        let among_strangers = |keys: Range<u32>| keys.flat_map(|key| [0, key]);
        store.hits(among_strangers(2_000..2_010));
        assert_eq!(store.hits(among_strangers(3_000..3_100)), 100);
    }
}

#[test]
fn a_key_too_rare_for_probation_still_displaces_keys_that_were_once_hot() {
    let mut store = Store::new(2_000);
    store.hits(laps(1..2_001, 5));
    let round = |n: u32| (n * 500..n * 500 + 500).chain([0]);
    store.hits((10..15).flat_map(round));
    assert_eq!(store.hits((15..25).flat_map(round)), 10);
}

#[test]
fn a_hot_key_regains_its_standing_after_invalidation() {
    let mut store = Store::new(100);
    store.hits(laps(0..100, 4).chain(1_000..1_010));
    store.invalidate(50);
    store.hits((2_000..2_010).chain([50]).chain(3_000..4_000));
    assert_eq!(store.hits([50]), 1);
}

#[test]
fn null_markers_change_nothing_for_values() {
    let (mut calm, mut flooded) = (Store::new(50), Store::new(50));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        flooded.read(rng.u32(1_000..1_200), 1, Kind::Null);
        let key = rng.u32(0..150);
        assert_eq!(flooded.hits([key]), calm.hits([key]));
    }
}

#[test]
fn every_entry_is_evicted_exactly_once_after_any_history() {
    let mut rng = fastrand::Rng::with_seed(2);
    for capacity in [1, 2, 10, 100, u64::MAX] {
        let mut store = Store::new(capacity);
        for _ in 0..5_000 {
            let (key, other) = (rng.u32(0..80), rng.u32(0..80));
            let weight = rng.u32(0..=capacity.min(9) as u32);
            let kind = store.entries.get(&key).map(|entry| entry.2);
            match (rng.u8(0..8), kind) {
                (0, Some(_)) => store.invalidate(key),
                (1, Some(Kind::Value)) if !store.entries.contains_key(&other) => {
                    let (old_weight, kind) = store.forget(key);
                    store.policy.replace(key, other, old_weight, weight);
                    store.entries.insert(other, (0.into(), weight, kind));
                    store.totals[kind as usize] += u64::from(weight);
                }
                (2, _) => _ = store.read(key, 1, Kind::Null),
                _ => _ = store.read(key, weight, Kind::Value),
            }
        }
        for kind in [Kind::Value, Kind::Null] {
            while let Some(victim) = store.policy.evict(kind, &store.entries) {
                assert_eq!(store.forget(victim).1, kind);
            }
        }
        assert!(store.entries.is_empty());
        assert_eq!(store.policy.probation_weight + store.policy.main_weight, 0);
    }
}

#[test]
fn eviction_ends_even_if_every_entry_is_always_in_use() {
    struct Busy(AtomicU8);
    impl Entries for Busy {
        fn uses(&self, _: u32) -> &AtomicU8 {
            self.0.store(MAX_USES, Relaxed);
            &self.0
        }
        fn hash(&self, id: u32) -> u32 {
            id
        }
        fn weight(&self, _: u32) -> u32 {
            1
        }
    }
    for kind in [Kind::Value, Kind::Null] {
        let mut policy = Policy::new(10);
        (0..10).for_each(|id| policy.insert(id, id, 1, kind));
        let victims = std::iter::from_fn(|| policy.evict(kind, &Busy(0.into())));
        assert_eq!(victims.count(), 10);
    }
}
