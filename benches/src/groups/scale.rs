//! Very small and very large: capacities, thread counts, method counts, and the life of a cache.

use allocation_counter::measure;
use cacheable_runtime::{Cache, cacheable};

use super::hits::{ROWS, UNTUNED, beside_plain_hit, hits};
use super::misses::{at_capacity, misses};
use crate::harness::{Runner, race, time, with_commas};
use crate::report::{Row, Target, Unit, Who};
use crate::repos::tables::{Account, ById, Table};
use crate::repos::{Field, SetUp, bounded_set_ups};
use crate::settings::Settings;

pub fn capacity_ten(settings: &Settings) -> Vec<Row> {
    let mut rows = hits(settings, "Hit, capacity 10", &Field::<ById>::holding(5), 5, UNTUNED);
    rows.push(at_capacity::<ById>(settings, "Miss, capacity 10", 10, 1, 0.9));
    rows
}

/// Without `moka`, which would add 3 GB and half a minute.
pub fn capacity_ten_million(settings: &Settings) -> Vec<Row> {
    let capacity = settings.pick(10_000_000, 200_000);
    let (size, held) = (with_commas(capacity), capacity / 10 * 9);
    let field =
        Field::<ById>::new(bounded_set_ups().filter(|it| it.who != Who::Moka), capacity, held);
    let mut rows = hits(settings, &format!("Hit, capacity {size}"), &field, held, UNTUNED);

    field.0.iter().for_each(|(_, repo)| repo.read_range(held..capacity / 10 * 12));
    rows.push(misses(settings, &format!("Miss, capacity {size}"), &field, 1, 0.9));
    rows
}

pub fn slowest_miss(settings: &Settings) -> Vec<Row> {
    let capacity = settings.pick(10_000_000, 200_000);
    let slowest = |set_up: SetUp<ById>| {
        let repo = (set_up.build)(capacity);
        (set_up.who, (0..capacity).map(|id| time(|| repo.read(&[id]))).fold(0.0, f64::max))
    };
    let figures = bounded_set_ups().filter(|it| it.who != Who::Moka).map(slowest).collect();
    let work = format!("Slowest miss while filling {} entries", with_commas(capacity));
    vec![Row::new(work, Unit::Nanos, figures, Target::Reach(20e6))]
}

pub fn many_threads(settings: &Settings) -> Vec<Row> {
    let field = Field::<ById>::holding(ROWS);
    let mut rows = hits(settings, "Hit, 10,000 keys", &field, ROWS, &[(64, Target::Ahead(1.0))]);
    rows.push(at_capacity::<ById>(settings, "Miss, store and evict, 64 threads", ROWS, 64, 1.0));
    rows
}

pub fn cache_per_test(settings: &Settings) -> Vec<Row> {
    let runner = |set_up: SetUp<ById>| {
        Runner::each(set_up.who, move |(): &()| (set_up.build)(ROWS).read(&[1, 2, 3, 1, 2, 3]))
    };
    let runners: Vec<_> = bounded_set_ups().map(runner).collect();
    let figures = race(settings, 1, &[(); 16], &runners);
    let work = "A new cache, three misses, three hits and its drop";
    vec![Row::new(work, Unit::Nanos, figures, Target::Ahead(1.0))]
}

/// Each instantiation is a method of its own.
struct Numbered<'a, const HUNDREDS: u8, const TENS: u8, const ONES: u8>(&'a Cache);

impl<const HUNDREDS: u8, const TENS: u8, const ONES: u8> Numbered<'_, HUNDREDS, TENS, ONES> {
    #[cacheable(ttl = "5m", cache = self.0, capacity = 2 * ROWS)]
    fn by_id(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }
}

macro_rules! for_each_digit {
    ($digit:ident => $step:expr) => { for_each_digit!($digit => $step; 0 1 2 3 4 5 6 7 8 9) };
    ($digit:ident => $step:expr; $($value:literal)*) => {$({
        const $digit: u8 = $value;
        $step;
    })*};
}

/// Through handles, because compiling a thousand load paths would slow every build of this program.
fn use_a_thousand_methods(cache: &Cache) {
    #[inline(never)]
    fn one<const H: u8, const T: u8, const O: u8>(cache: &Cache) {
        Numbered::<H, T, O>(cache).by_id_cache().put(0, Some(Account::new(0)));
    }
    fn ten<const H: u8, const T: u8>(cache: &Cache) {
        for_each_digit!(ONES => one::<H, T, ONES>(cache));
    }
    fn hundred<const H: u8>(cache: &Cache) {
        for_each_digit!(TENS => ten::<H, TENS>(cache));
    }
    for_each_digit!(HUNDREDS => hundred::<HUNDREDS>(cache));
}

pub fn many_methods(settings: &Settings) -> Vec<Row> {
    let cache = Cache::new();
    let bytes = measure(|| use_a_thousand_methods(&cache)).bytes_current as f64 / 1_000.0;
    assert_eq!(cache.stats().iter().map(|(_, stats)| stats.entries).sum::<u64>(), 1_000);

    let (first, last) = (Numbered::<0, 0, 0>(&cache), Numbered::<9, 9, 9>(&cache));
    let work = "A thousand methods on one `Cache`: memory of each, with one entry";
    let stats = race(settings, 1, &[()], &[Runner::each(Who::Ours, |()| cache.stats())]);
    vec![
        Row::new(work, Unit::Bytes, vec![(Who::Ours, bytes)], Target::None),
        Row::new("The same: `Cache::stats`", Unit::Nanos, stats, Target::None),
        beside_plain_hit(settings, "The same: hit on the first", 1.2, |id| first.by_id(id)),
        beside_plain_hit(settings, "The same: hit on the last", 1.2, |id| last.by_id(id)),
    ]
}
