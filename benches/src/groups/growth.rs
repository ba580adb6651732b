//! Memory and time that must not outgrow the job. With no cache, each of these costs next to nothing.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use allocation_counter::measure;
use cacheable_runtime::{Cache, Guard, InvalidateOnDrop, ManualClock, cacheable};

use crate::harness::{on_threads, time, with_commas};
use crate::report::{Figures, Row, Target, Unit, Who};
use crate::repos::tables::{ById, queries_during};
use crate::repos::{Field, TTL, bounded_set_ups};
use crate::settings::Settings;

const MIB: u64 = 1 << 20;

/// The bytes of the values that have been loaded and not dropped, and the most that there were.
#[derive(Default)]
struct Scale(AtomicU64, AtomicU64);

/// Stands for a value of so many bytes.
struct Blob(u64, Arc<Scale>);

impl Drop for Blob {
    fn drop(&mut self) {
        self.1.0.fetch_sub(self.0, Relaxed);
    }
}

fn blob(bytes: u64, scale: &Arc<Scale>) -> Arc<Blob> {
    scale.1.fetch_max(scale.0.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    Arc::new(Blob(bytes, Arc::clone(scale)))
}

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<u64, Arc<Blob>> for ByBytes {
    fn weight(&self, _: &u64, blob: &Arc<Blob>) -> u64 {
        blob.0
    }
}

#[derive(Default)]
struct Ours {
    cache: Cache,
    clock: ManualClock,
    capacity: u64,
    tenant: u64,
}

impl Ours {
    fn new(capacity: u64) -> Self {
        let clock = ManualClock::new();
        Self { cache: Cache::builder().clock(clock.clone()).build(), clock, capacity, tenant: 0 }
    }

    #[cacheable(capacity = self.capacity, weigh = |blob| blob.0, skip(bytes, scale))]
    fn blob(&self, _id: u64, bytes: u64, scale: &Arc<Scale>) -> Arc<Blob> {
        blob(bytes, scale)
    }

    #[cacheable(capacity = self.capacity)]
    fn number(&self, id: u64) -> u64 {
        id
    }

    #[cacheable(key(tenant: u64 = self.tenant))]
    fn absent(&self, _text: &str) -> Option<u64> {
        None
    }
}

/// Reads a row by its id and size.
type Get<'a> = dyn Fn(u64, u64, &Arc<Scale>) -> Arc<Blob> + Sync + 'a;

/// The most bytes of values alive at once, while `work` reads rows by id and size.
fn peak(capacity: u64, work: impl Fn(&(dyn Fn(u64, u64) + Sync))) -> Figures {
    let through = |get: &Get<'_>| {
        let scale = Arc::default();
        work(&|id, bytes| drop(get(id, bytes, &scale)));
        scale.1.load(Relaxed) as f64
    };
    let ours = Ours::new(capacity);
    let quick = quick_cache::sync::Cache::with_weighter(10_000, capacity, ByBytes);
    let moka = moka::sync::Cache::builder().max_capacity(capacity).time_to_live(TTL);
    let moka = moka.weigher(|_, blob: &Arc<Blob>| blob.0 as u32).build();
    let through_quick = |id, bytes, scale: &_| {
        let Ok(blob) = quick.get_or_insert_with(&id, || Ok::<_, Infallible>(blob(bytes, scale)));
        blob
    };
    vec![
        (Who::Ours, through(&|id, bytes, scale| ours.blob(id, bytes, scale))),
        (Who::QuickCache, through(&through_quick)),
        (Who::Moka, through(&|id, bytes, scale| moka.get_with(id, || blob(bytes, scale)))),
    ]
}

pub fn removed_values(settings: &Settings) -> Vec<Row> {
    let heavy = peak(64 * MIB, |get| {
        (0..5_000).for_each(|id| get(id, 100));
        on_threads(1, |_| get(0, 100));
        (5_000..7_000).for_each(|id| get(id, 4 * MIB));
    });
    let threads = settings.pick(1_000, 200);
    let busy = peak(156 * MIB, |get| {
        let end = Instant::now() + Duration::from_secs(3);
        on_threads(threads, |seed| {
            let mut rng = fastrand::Rng::with_seed(seed as u64);
            while Instant::now() < end {
                get(rng.u64(..20_000), 16 << 10);
            }
        });
    });
    let row = |work, figures, limit| Row::new(work, Unit::Bytes, figures, Target::Reach(limit));
    let work = format!("{} busy threads over 156 MiB: peak", with_commas(threads as u64));
    vec![
        row("Small rows, then 4 MiB ones, in 64 MiB: peak".into(), heavy, (80 * MIB) as f64),
        row(work, busy, (234 * MIB) as f64),
    ]
}

pub fn expired_values(settings: &Settings) -> Vec<Row> {
    let (ours, scale) = (Ours::new(200 * MIB), Arc::<Scale>::default());
    (0..6_400).for_each(|id| drop(ours.blob(id, 16 << 10, &scale)));
    ours.clock.advance(TTL);
    (0..100).for_each(|id| _ = ours.number(id));
    let left = scale.0.load(Relaxed) as f64;

    let entries = settings.pick(10_000_000, 200_000);
    let ours = Ours::new(entries);
    let kept = measure(|| {
        (0..entries).for_each(|id| _ = ours.number(id));
        ours.clock.advance(TTL);
        ours.cache.stats();
    });
    let padding = "x".repeat(8_000);
    let flood = measure(|| (0..30_000).for_each(|id| _ = ours.absent(&format!("{id}{padding}"))));
    let work = format!("{} entries expire: memory after `stats()`", with_commas(entries));
    let row = |work: &str, bytes, limit| Row::at_most(work, Unit::Bytes, bytes, limit as f64);
    vec![
        row("100 MiB expires: left after 100 misses of another method", left, 0),
        row(&work, kept.bytes_current as f64, MIB),
        row("A flood of absent 8 KB keys: peak", flood.bytes_max as f64, 10 * MIB),
    ]
}

pub fn new_working_set(_: &Settings) -> Vec<Row> {
    let loads = Field::<ById>::new(bounded_set_ups(), 1_000, 0).figures(|repo| {
        let passes = |ids: std::ops::Range<u64>, count| {
            (0..count).for_each(|_| (repo.read_range(ids.clone()), repo.settle()).0);
        };
        passes(0..1_000, 10);
        queries_during(|| passes(5_000..5_900, 20)) as f64 / 900.0
    });
    let work = "Capacity 1,000 of once-hot keys, then passes over 900 new ones: loads per key";
    vec![Row::new(work, Unit::Count, loads, Target::Reach(3.0))]
}

pub fn linear_time(_: &Settings) -> Vec<Row> {
    let guards = |tenants: u64| {
        let mut ours = Ours::default();
        time(|| {
            for tenant in 0..tenants {
                ours.tenant = tenant;
                let loader = ours.absent_cache().load_guard(Guard::exact(Duration::from_secs(60)));
                loader.finish().expect("a valid guard");
            }
        })
    };
    let joined = |keys: u64| {
        let handle = Ours::new(10).number_cache();
        time(|| {
            drop((0..keys).map(|id| handle.invalidate_on_drop(id)).reduce(InvalidateOnDrop::and))
        })
    };
    let row = |work, size: u64, cost: &dyn Fn(u64) -> f64| {
        let tenth = Who::Other("a tenth as many");
        let figures = vec![(Who::Ours, cost(size)), (tenth, cost(size / 10))];
        Row::new(work, Unit::Nanos, figures, Target::Within(20.0, tenth))
    };
    vec![
        row("Guards for 20,000 tenants", 20_000, &guards),
        row("200,000 keys joined with `InvalidateOnDrop::and`", 200_000, &joined),
    ]
}
