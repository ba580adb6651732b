//! Patterns, tenants and nested calls.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use allocation_counter::measure;
use cacheable_runtime::{Cache, Table, cacheable, rows};
use cached::{Cached, TtlCache};

use super::hits::{ROWS, beside_plain_hit};
use crate::harness::{Runner, on_threads, quantile, race, time, with_commas};
use crate::report::{Row, Target, Unit, Who};
use crate::repos::TTL;
use crate::repos::tables::{Account, ById, Table as _};
use crate::settings::Settings;

const KEYED: Who = Who::Other("keyed `invalidate`");

#[derive(Table)]
#[table(name = "accounts", by(id, tenant))]
struct Accounts {
    id: u64,
    tenant: u32,
}

#[derive(Clone)]
struct Repo {
    cache: Cache,
    tenant: u32,
    capacity: u64,
}

#[cacheable(capacity = self.capacity)]
impl Repo {
    fn new(capacity: u64) -> Self {
        black_box(Self { cache: Cache::new(), tenant: 1, capacity })
    }

    #[cacheable]
    fn plain(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    #[cacheable(reads(Accounts { id }))]
    fn reading(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    #[cacheable(tenant = self.tenant, reads(Accounts { tenant: self.tenant, id }))]
    fn per_tenant(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    #[cacheable]
    fn page(&self, id: u64) -> Option<Account> {
        (0..100).filter_map(|nth| self.reading((id + nth) % ROWS)).reduce(|_, last| last)
    }

    #[cacheable(reads(Accounts { id }))]
    fn depth(&self, id: u64) -> u64 {
        if id == 0 { 0 } else { self.depth(id - 1) + 1 }
    }
}

/// Runs `work` beside a thread that writes rows and calls which nothing reads.
fn under_writes<T>(repo: &Repo, work: impl FnOnce() -> T) -> T {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for id in (2 * ROWS..).take_while(|_| !is_over.load(Relaxed)) {
                repo.cache.invalidate(rows!(Accounts { tenant: 1, id }));
                repo.reading_cache().invalidate(id);
                thread::sleep(Duration::from_micros(50));
            }
        });
        let outcome = work();
        is_over.store(true, Relaxed);
        outcome
    })
}

pub fn hits(settings: &Settings) -> Vec<Row> {
    let repo = Repo::new(2 * ROWS);
    let work = |what| format!("Hit {what}, beside unrelated writes");
    under_writes(&repo, || {
        vec![
            beside_plain_hit(settings, &work("with `reads`"), 1.15, |id| repo.reading(id)),
            beside_plain_hit(settings, &work("with `tenant` and `reads`"), 1.15, |id| {
                repo.per_tenant(id)
            }),
            beside_plain_hit(settings, &work("on an entry built from 100 others"), 1.15, |id| {
                repo.page(id)
            }),
        ]
    })
}

pub fn misses(settings: &Settings) -> Vec<Row> {
    let (repo, next) = (Repo::new(ROWS), AtomicU64::new(0));
    let fresh = |read: fn(&Repo, u64) -> Option<Account>, who| {
        let (repo, next) = (&repo, &next);
        Runner::chunks(who, move |calls: &[()]| {
            let first = next.fetch_add(calls.len() as u64, Relaxed);
            (first..).take(calls.len()).for_each(|id| _ = black_box(&read(repo, id)));
        })
    };
    let row = |work, read| {
        let runners = [fresh(read, Who::Ours), fresh(Repo::plain, Who::Other("plain miss"))];
        Row::new(work, Unit::Nanos, race(settings, 1, &[(); 1024], &runners), Target::None)
    };
    let mut rows = vec![
        row("Miss with `reads`", Repo::reading),
        row("Miss with `tenant` and `reads`", Repo::per_tenant),
    ];
    let (pages, inner) = (Repo::new(2 * ROWS), AtomicU64::new(0));
    let page = Runner::each(Who::Ours, |()| {
        let id = inner.fetch_add(1, Relaxed);
        pages.page(id)
    });
    let work = "Miss of an entry that is built from 100 hits";
    rows.push(Row::new(work, Unit::Nanos, race(settings, 1, &[()], &[page]), Target::None));
    rows
}

pub fn writes(settings: &Settings) -> Vec<Row> {
    let count = settings.pick(1_000_000, 100_000);
    let (keyed, by_pattern) = (Repo::new(2 * count), Repo::new(2 * count));
    let (handle, mut ids) = (keyed.plain_cache(), Vec::from_iter(0..count));
    ids.iter().for_each(|&id| _ = (keyed.plain(id), by_pattern.reading(id)));
    fastrand::Rng::with_seed(1).shuffle(&mut ids);
    let writers = [
        Runner::each(Who::Ours, |&id| by_pattern.cache.invalidate(rows!(Accounts { id }))),
        Runner::each(KEYED, |&id| handle.invalidate(id)),
    ];
    let absent: Vec<_> = ids.iter().map(|id| id + count).collect();
    let nothing = race(settings, 1, &absent, &writers);

    // Each entry can be removed only once, so these take turns on a tenth of them.
    let mut samples = [Vec::new(), Vec::new()];
    for some in ids[..ids.len() / 10].chunks(2_000) {
        for (writer, samples) in writers.iter().zip(&mut samples) {
            samples.push(time(|| writer.serve(some)) / some.len() as f64);
        }
    }
    let mut one = Vec::from_iter(
        [Who::Ours, KEYED].into_iter().zip(samples.map(|mut it| quantile(&mut it, 0.5))),
    );
    one.extend(removal_by_predicate(count));
    let row = |what, figures| {
        let work = format!("A write by pattern that reaches {what} of {}", with_commas(count));
        Row::new(work, Unit::Nanos, figures, Target::Within(3.0, KEYED))
    };
    vec![row("none", nothing), row("one", one)]
}

/// `moka` hides the entry at once and scans later, so this includes one run of its pending tasks.
fn removal_by_predicate(count: u64) -> [(Who, f64); 2] {
    let mut cached = TtlCache::builder().ttl(TTL).build().expect("a valid set-up");
    let moka = moka::sync::Cache::builder().support_invalidation_closures().build();
    for id in 0..count {
        cached.cache_set(id, Account::new(id));
        moka.insert(id, Account::new(id));
    }
    moka.run_pending_tasks();
    let in_moka = |id| {
        moka.invalidate_entries_if(move |key, _| *key == id).expect("it supports them");
        moka.run_pending_tasks();
        assert!(moka.get(&id).is_none());
    };
    let median =
        |remove: &mut dyn FnMut(u64)| quantile(&mut [0, 1, 2].map(|id| time(|| remove(id))), 0.5);
    [
        (Who::Cached, median(&mut |id| _ = cached.retain(|key, _| *key != id))),
        (Who::Moka, median(&mut |id| in_moka(id))),
    ]
}

pub fn clear_tenant(settings: &Settings) -> Vec<Row> {
    let count = settings.pick(1_000_000, 100_000);
    let slowest_call = |_| {
        let cleared = Repo::new(2 * count);
        let (other, is_over) = (Repo { tenant: 2, ..cleared.clone() }, AtomicBool::new(false));
        (0..count).for_each(|id| _ = cleared.per_tenant(id));
        let times = on_threads(2, |thread| {
            if thread == 0 {
                let took = time(|| drop(cleared.cache.clear_tenant(1)));
                is_over.store(true, Relaxed);
                return took;
            }
            // Each of the first 100,000 is a miss.
            let ids = (0..100_000).cycle().take_while(|_| !is_over.load(Relaxed));
            ids.map(|id| time(|| _ = other.per_tenant(id))).fold(0.0, f64::max)
        });
        (times[0], times[1])
    };
    let (mut took, mut slowest): (Vec<_>, Vec<_>) = (0..3).map(slowest_call).unzip();
    let work = format!("Clearing a tenant of {} entries", with_commas(count));
    vec![
        Row::new(work, Unit::Nanos, vec![(Who::Ours, quantile(&mut took, 0.5))], Target::None),
        Row::at_most(
            "The same: slowest hit or miss of another tenant",
            Unit::Nanos,
            quantile(&mut slowest, 0.5),
            1e6,
        ),
    ]
}

pub fn memory(_: &Settings) -> Vec<Row> {
    let (repo, count) = (Repo::new(1_000_000), 200_000);
    let bytes = |fill: &dyn Fn()| measure(fill).bytes_current as f64;
    let of_each = |read: fn(&Repo, u64) -> Option<Account>| {
        bytes(&|| (0..count).for_each(|id| _ = read(&repo, id))) / count as f64
    };
    let (plain, reading, per_tenant) =
        (of_each(Repo::plain), of_each(Repo::reading), of_each(Repo::per_tenant));
    let pages = bytes(&|| {
        (0..1_000).for_each(|id| _ = repo.page(id));
        repo.reading_cache().invalidate(count);
    });
    let repo = Repo::new(ROWS);
    let write = |ids: std::ops::Range<u64>| {
        ids.for_each(|id| drop(repo.cache.invalidate(rows!(Accounts { id }))))
    };
    let first = bytes(&|| write(count..1_000_000));
    let more = bytes(&|| write(1_000_000..10_000_000));
    vec![
        Row::at_most("Memory of a pattern", Unit::Bytes, reading - plain, 48.0),
        Row::at_most(
            "Memory of a tenant and a pattern, each",
            Unit::Bytes,
            (per_tenant - plain) / 2.0,
            48.0,
        ),
        Row::at_most("Memory of a dependency", Unit::Bytes, pages / 200_000.0, 48.0),
        Row::new(
            "Memory of 10,000,000 distinct writes",
            Unit::Bytes,
            vec![(Who::Ours, first + more), (Who::Other("1,000,000"), first)],
            Target::Within(1.1, Who::Other("1,000,000")),
        ),
    ]
}

pub fn recursion(_: &Settings) -> Vec<Row> {
    const SHORT: Who = Who::Other("10,000 keys");
    let per_key = |count: u64| {
        let descend = move || {
            let (repo, mut took) = (Repo::new(2 * count), 0.0);
            let bytes = measure(|| took = time(|| assert_eq!(repo.depth(count), count))).bytes_max;
            [took, bytes as f64].map(|total| total / count as f64)
        };
        let thread = thread::Builder::new().stack_size(1 << 30).spawn(descend);
        thread.expect("a thread").join().expect("no panic")
    };
    let (short, long) = (per_key(10_000), per_key(100_000));
    let row = |(work, unit, at): (_, _, usize)| {
        Row::new(
            work,
            unit,
            vec![(Who::Ours, long[at]), (SHORT, short[at])],
            Target::Within(1.5, SHORT),
        )
    };
    [
        ("Recursion 100,000 keys deep, per key", Unit::Nanos, 0),
        ("The same: peak memory", Unit::Bytes, 1),
    ]
    .map(row)
    .into()
}
