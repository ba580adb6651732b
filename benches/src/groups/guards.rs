//! What a guard stops, and what it costs.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use allocation_counter::measure;
use cacheable_runtime::key::Owned;
use cacheable_runtime::{Cache, Guard, cache_evict, cacheable};

use super::hits::ROWS;
use super::memory::per_call;
use crate::harness::{Runner, keys, race, with_commas};
use crate::report::{Row, Target, Unit, Who};
use crate::repos::tables::{Account, ById, Table, queries_during};
use crate::repos::{Ours, Repo};
use crate::settings::Settings;

const MILLION: u64 = 1_000_000;
pub const MAX_AGE: Duration = Duration::from_secs(3_600);

/// A table of the ids `0..rows`.
struct Guarded {
    cache: Cache,
    rows: AtomicU64,
}

impl Guarded {
    fn new(rows: u64, guard: Guard<Owned<u64>>) -> Self {
        let repo = Self { cache: Cache::new(), rows: rows.into() };
        repo.rebuild(guard, |_| {});
        repo
    }

    #[cacheable(ttl = "5m")]
    fn by_id(&self, id: u64) -> Option<Account> {
        ById::query(&id).filter(|_| id < self.rows())
    }

    #[cache_evict(self.by_id(id))]
    fn insert(&self, id: u64) {
        self.rows.store(id + 1, SeqCst);
    }

    fn rows(&self) -> u64 {
        self.rows.load(SeqCst)
    }

    fn rebuild(&self, guard: Guard<Owned<u64>>, mut after_each: impl FnMut(u64)) {
        let mut loader = self.by_id_cache().load_guard(guard);
        for id in 0..self.rows() {
            loader.add(id);
            after_each(id);
        }
        loader.finish().expect("nothing clears the method");
    }

    fn reaches_origin(&self, id: u64) -> bool {
        queries_during(|| _ = self.by_id(id)) > 0
    }
}

pub fn flood(_: &Settings) -> Vec<Row> {
    let bloom = |rows| Guard::bloom(rows as usize, 0.001, MAX_AGE);
    let repo = Guarded::new(MILLION, bloom(MILLION));
    let (is_over, inserted) = (AtomicBool::new(false), AtomicU64::new(MILLION));
    let (mut passed, mut hidden) = (0, 0);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                repo.rebuild(bloom(repo.rows()), |scanned| {
                    if scanned % 1_000 == 0 {
                        repo.insert(repo.rows());
                        inserted.store(repo.rows(), SeqCst);
                    }
                });
            }
        });
        for (absent, real) in keys::absent(MILLION).zip(0..) {
            passed += u64::from(repo.reaches_origin(absent));
            let newest = inserted.load(SeqCst) - 1;
            hidden += [real, newest].into_iter().filter(|&id| repo.by_id(id).is_none()).count();
        }
        is_over.store(true, SeqCst);
    });
    hidden += (MILLION..repo.rows()).filter(|&id| repo.by_id(id).is_none()).count();
    vec![
        Row::at_most(
            "Guard at 0.1% on 1,000,000 rows, with inserts and rebuilds: absent ids let through",
            Unit::Percent,
            percent(passed, MILLION),
            0.15,
        ),
        Row::at_most("The same: real rows hidden", Unit::Count, hidden as f64, 0.0),
    ]
}

pub fn rejection(settings: &Settings) -> Vec<Row> {
    let kinds = [
        ("Bloom", Guard::bloom(MILLION as usize, 0.001, MAX_AGE)),
        ("bitmap", Guard::bitmap(MAX_AGE)),
        ("exact", Guard::exact(MAX_AGE)),
    ];
    let plain = Ours::new(2 * ROWS);
    let hits = ById::requests(ROWS);
    Repo::<ById>::read(&plain, &hits);

    let mut rows = Vec::new();
    let (mut allocations, mut markers) = (0.0, 0);
    for (kind, guard) in kinds {
        let repo = Guarded::new(MILLION, guard);
        // Ids just past the table's end, which a bitmap cannot dismiss by their high bits alone.
        let mut rng = fastrand::Rng::with_seed(1);
        let near = (0..).map(|_| rng.u64(MILLION..1 << 32));
        let rejected = near.filter(|&id| !repo.reaches_origin(id));
        let stream: Vec<(u64, u64)> = hits.iter().copied().zip(rejected).collect();
        let markers_before = repo.by_id_cache().stats().null_entries;

        let runners = [
            Runner::each(Who::Ours, |&(_, absent)| repo.by_id(absent)),
            Runner::each(Who::PLAIN, |&(real, _)| plain.by_id(real)),
        ];
        let work = format!("Rejection by the {kind} guard of 1,000,000 rows");
        let figures = race(settings, 1, &stream, &runners);
        rows.push(Row::new(work, Unit::Nanos, figures, Target::Within(3.0, Who::PLAIN)));

        allocations += per_call(measure(|| runners[0].serve(&stream)), stream.len() as u64);
        markers += repo.by_id_cache().stats().null_entries.saturating_sub(markers_before);
    }
    rows.push(Row::at_most("Allocations per rejection", Unit::Count, allocations, 0.0));
    rows.push(Row::at_most("Null markers stored by rejections", Unit::Count, markers as f64, 0.0));
    rows
}

pub fn hundred_million(settings: &Settings) -> Vec<Row> {
    let hundredths = settings.pick(100, 1);
    let (keys, scale) = (hundredths * MILLION, hundredths as f64 / 100.0);
    let mut repo = None;
    let start = Instant::now();
    let usage =
        measure(|| repo = Some(Guarded::new(keys, Guard::bloom(keys as usize, 0.01, MAX_AGE))));
    let (time, repo) = (start.elapsed(), repo.expect("just built"));
    let passed = keys::absent(MILLION).filter(|&id| repo.reaches_origin(id)).count();

    let work = format!("Guard at 1% on {} rows: peak memory", with_commas(keys));
    let passed = vec![(Who::Ours, percent(passed as u64, MILLION))];
    vec![
        Row::at_most(work, Unit::Bytes, usage.bytes_max as f64, f64::from(130 << 20) * scale),
        Row::at_most("The same: time to build", Unit::Nanos, time.as_nanos() as f64, 60e9 * scale),
        Row::new("The same: absent ids let through", Unit::Percent, passed, Target::None),
    ]
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole as f64
}
