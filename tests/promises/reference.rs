//! The store against a plain map, over random histories.
//!
//! The map does not know the eviction order. It checks that entries go only when a bound forces
//! them to, and then forgets those that went.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cacheable_runtime::{Cache, ManualClock, cacheable};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const KEYS: u8 = 48;
const NULL_SECONDS: u64 = 5;

#[derive(Clone, Debug, PartialEq)]
struct Row {
    weight: u64,
    seconds: u64,
    /// Unique to the step that made the row. Its count says how many copies are alive.
    step: Arc<usize>,
}

struct Table {
    cache: Cache,
    capacity: u64,
    null_capacity: u64,
}

impl Table {
    #[cacheable(
        skip(answer),
        ttl = |row| Duration::from_secs(row.seconds),
        null_ttl = Duration::from_secs(NULL_SECONDS),
        weigh = |row| row.weight,
        capacity = self.capacity,
        null_capacity = self.null_capacity
    )]
    fn get(&self, _key: u8, answer: &Result<Option<Row>, ()>) -> Result<Option<Row>, ()> {
        answer.clone()
    }
}

/// The weight and the life of a row, if there is one.
type Shape = Option<(u64, u64)>;

#[derive(Clone, Debug)]
enum Step {
    Call(u8, Shape),
    FailingCall(u8),
    Put(u8, Shape),
    Invalidate(u8),
    Clear,
    Wait(u64),
    Stats,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let weight = prop_oneof![6 => Just(1u64), 3 => 0..8u64, 1 => 0..80u64];
    let keyed = (0..KEYS, prop::option::weighted(0.75, (weight, 0..40u64)));
    let step = prop_oneof![
        60 => keyed.clone().prop_map(|(key, shape)| Step::Call(key, shape)),
        15 => keyed.prop_map(|(key, shape)| Step::Put(key, shape)),
        4 => (0..KEYS).prop_map(Step::FailingCall),
        10 => (0..KEYS).prop_map(Step::Invalidate),
        8 => (0..6u64).prop_map(Step::Wait),
        3 => Just(Step::Stats),
        1 => Just(Step::Clear),
    ];
    prop::collection::vec(step, 0..200)
}

struct Run {
    table: Table,
    clock: ManualClock,
    now: u64,
    /// Each key's answer and deadline.
    expected: BTreeMap<u8, (Option<Row>, u64)>,
    made: Vec<Arc<usize>>,
    hits: u64,
    evictions: u64,
}

impl Run {
    fn new(capacity: u64, null_capacity: u64) -> Self {
        let clock = ManualClock::new();
        let cache = Cache::builder().clock(clock.clone()).settle(Duration::ZERO).build();
        let table = Table { cache, capacity, null_capacity };
        let (expected, made) = Default::default();
        Self { table, clock, now: 0, expected, made, hits: 0, evictions: 0 }
    }

    fn make(&mut self, shape: Shape) -> Option<Row> {
        let ((weight, seconds), step) = (shape?, Arc::new(self.made.len()));
        self.made.push(step.clone());
        Some(Row { weight, seconds, step })
    }

    fn take(&mut self, step: &Step) {
        let handle = self.table.get_cache();
        match *step {
            Step::Call(key, shape) => {
                let answer = self.make(shape);
                self.call(key, Ok(answer));
            }
            Step::FailingCall(key) => self.call(key, Err(())),
            Step::Put(key, shape) => {
                let answer = self.make(shape);
                handle.put(key, answer.clone());
                self.store(key, answer);
            }
            Step::Invalidate(key) => {
                handle.invalidate(key);
                self.expected.remove(&key);
            }
            Step::Clear => {
                handle.clear();
                self.expected.clear();
            }
            Step::Wait(seconds) => {
                self.clock.advance(Duration::from_secs(seconds));
                self.now += seconds;
                self.expected.retain(|_, (_, deadline)| self.now < *deadline);
            }
            Step::Stats => self.check_totals(),
        }
        for key in 0..KEYS {
            assert_eq!(handle.peek(key).as_ref(), self.expected.get(&key).map(|entry| &entry.0));
        }
    }

    fn call(&mut self, key: u8, answer: Result<Option<Row>, ()>) {
        let got = self.table.get(key, &answer);
        if let Some((cached, _)) = self.expected.get(&key) {
            self.hits += 1;
            return assert_eq!(got.as_ref(), Ok(cached));
        }
        assert_eq!(got, answer);
        if let Ok(answer) = answer {
            self.store(key, answer);
        }
    }

    fn store(&mut self, key: u8, answer: Option<Row>) {
        let is_value = answer.is_some();
        let bound = if is_value { self.table.capacity } else { self.table.null_capacity };
        let life = answer.as_ref().map_or(NULL_SECONDS, |row| row.seconds);
        self.expected.remove(&key);
        if life == 0 || weight(&answer) > bound {
            return;
        }
        self.expected.insert(key, (answer, self.now + life));

        let handle = self.table.get_cache();
        let was_evicted = |other: &u8, (answer, _): &mut (Option<Row>, u64)| {
            *other != key && answer.is_some() == is_value && handle.peek(*other).is_none()
        };
        let evicted: Vec<_> = self.expected.extract_if(.., was_evicted).collect();
        self.evictions += evicted.len() as u64;
        let kept: u64 = self.of_kind(is_value).map(weight).sum();
        assert!(kept <= bound, "the bound is exceeded");
        let heaviest = evicted.iter().map(|(_, (answer, _))| weight(answer)).max();
        assert!(heaviest.is_none_or(|spare| kept + spare > bound), "an eviction was needless");
    }

    fn of_kind(&self, is_value: bool) -> impl Iterator<Item = &Option<Row>> {
        let answers = self.expected.values().map(|(answer, _)| answer);
        answers.filter(move |answer| answer.is_some() == is_value)
    }

    fn check_totals(&self) {
        let stats = self.table.get_cache().stats();
        let [values, nulls] = [true, false].map(|kind| self.of_kind(kind).count() as u64);
        assert_eq!((stats.entries, stats.null_entries), (values, nulls));
        assert_eq!((stats.hits + stats.null_hits, stats.evictions), (self.hits, self.evictions));
        // A cached row has a copy in the store and one in the map. Any other has none.
        let mut copies = vec![0; self.made.len()];
        self.of_kind(true).flatten().for_each(|row| copies[*row.step] = 2);
        let alive: Vec<_> = self.made.iter().map(|step| Arc::strong_count(step) - 1).collect();
        assert_eq!(alive, copies);
    }
}

fn weight(answer: &Option<Row>) -> u64 {
    answer.as_ref().map_or(1, |row| row.weight.max(1))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_store_behaves_like_a_bounded_map_and_drops_each_value_once(
        capacity in 0..64u64,
        null_capacity in 0..8u64,
        steps in steps(),
    ) {
        let mut run = Run::new(capacity, null_capacity);
        steps.iter().for_each(|step| run.take(step));
        run.check_totals();
        let made = std::mem::take(&mut run.made);
        drop(run);
        prop_assert!(made.iter().all(|step| Arc::strong_count(step) == 1));
    }
}
