//! A 20 ms origin that is under load, down, or facing an empty cache.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use allocation_counter::measure;
use cacheable_runtime::{Cache, Limits, cacheable};
use cached::macros::cached;
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::harness::origin::{Answer, Origin, Outage};
use crate::harness::{nanos, on_threads, quantile, runtime, time};
use crate::report::{Figures, Row, Target, Unit, Who};
use crate::settings::Settings;

const LIFETIME: Duration = Duration::from_millis(200);
const REFRESH: Duration = Duration::from_millis(100);
const COOLDOWN: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(1);
const CAP: usize = 32;

#[derive(Clone)]
struct Protected {
    cache: Cache,
    limits: Limits,
    origin: Arc<Origin>,
}

impl Protected {
    fn new() -> Self {
        let limits = Limits::builder().max_concurrent(CAP).breaker(5, COOLDOWN).build();
        Self { cache: Cache::new(), limits, origin: Arc::default() }
    }

    #[cacheable(ttl = LIFETIME, refresh = REFRESH)]
    fn refreshed(&self, id: u64) -> Answer {
        self.origin.query(id)
    }

    #[cacheable(ttl = LIFETIME, stale = "5m", limits = self.limits)]
    async fn by_id(&self, id: u64) -> Answer {
        self.origin.query_async(id).await
    }
}

#[cached(ttl_millis = 200, sync_writes = "by_key")]
fn through_cached(id: u64, #[cached_skip] origin: &Origin) -> Result<Option<u64>, Outage> {
    origin.query(id)
}

/// The peers have no option that refreshes ahead, so they reload when the entry has expired.
pub fn refresh(settings: &Settings) -> Vec<Row> {
    let lifetimes = settings.pick(20, 4);
    let (ours, origin) = (Protected::new(), Origin::default());
    let moka = moka::sync::Cache::builder().time_to_live(LIFETIME).build();
    let contenders: [(Who, &(dyn Fn() + Sync)); 3] = [
        (Who::Ours, &|| drop(ours.refreshed(1))),
        (Who::Cached, &|| drop(through_cached(1, &origin))),
        (Who::Moka, &|| drop(moka.try_get_with(1, || origin.query(1)))),
    ];
    contenders.iter().for_each(|(_, call)| call());
    ours.origin.take_calls();

    // Four callers for each, all at once: they mostly sleep, and so share the machine's noise.
    let start = Instant::now();
    let times = on_threads(4 * contenders.len(), |thread| {
        let mut times = Vec::new();
        while start.elapsed() < LIFETIME * lifetimes {
            times.push(time(contenders[thread / 4].1));
            thread::sleep(PAUSE);
        }
        times
    });
    let loads = ours.origin.take_calls() / start.elapsed().div_duration_f64(REFRESH);

    let summary = |summarize: fn(&mut [f64]) -> f64| -> Figures {
        let each = contenders.iter().zip(times.chunks(4));
        each.map(|((who, _), times)| (*who, summarize(&mut times.concat()))).collect()
    };
    let waited = summary(|times| {
        times.iter().filter(|&&time| time > nanos(Origin::DELAY) / 2.0).count() as f64
    });
    let work = format!("Hot key over {lifetimes} lifetimes, `refresh`: calls that waited 10 ms");
    vec![
        Row::new(work, Unit::Count, waited, Target::Reach(0.0)),
        Row::new("The same: p99.9", Unit::Nanos, summary(|t| quantile(t, 0.999)), Target::None),
        Row::new("The same: maximum", Unit::Nanos, summary(|t| quantile(t, 1.0)), Target::None),
        Row::at_most("The same: loads per refresh period", Unit::Count, loads, 1.0),
    ]
}

pub fn outage(settings: &Settings) -> Vec<Row> {
    const KEYS: u64 = 1_000;
    const LONGEST_RECOVERY: Duration = Duration::from_secs(60);
    let length = Duration::from_secs(settings.pick(10, 2));
    let repo = Protected::new();
    let (origin, is_over) = (&repo.origin, AtomicBool::new(false));

    let caller = async |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut unanswered = 0;
        while !is_over.load(SeqCst) {
            unanswered += u32::from(!matches!(repo.by_id(rng.u64(..KEYS)).await, Ok(Some(_))));
            sleep(PAUSE).await;
        }
        unanswered
    };
    let script = async {
        origin.set_down(true);
        let start = Instant::now();
        while repo.by_id_cache().stats().breaker_refusals == 0 && start.elapsed() < length {
            sleep(PAUSE).await;
        }
        origin.take_calls();
        sleep(length.saturating_sub(start.elapsed())).await;
        let probes = origin.take_calls();

        origin.set_down(false);
        origin.take_peak();
        let (back, mut loads) = (Instant::now(), 0.0);
        while loads < KEYS as f64 {
            assert!(back.elapsed() < LONGEST_RECOVERY, "the cache never went back to the origin");
            sleep(PAUSE).await;
            loads += origin.take_calls();
        }
        is_over.store(true, SeqCst);
        (probes, origin.take_peak(), nanos(back.elapsed()))
    };
    let (unanswered, (probes, peak, recovery)) = runtime().block_on(async {
        join_all((0..KEYS).map(|id| repo.by_id(id))).await;
        futures_util::join!(join_all((0..256).map(caller)), script)
    });

    let work = format!("Origin down for {length:?} under 256 callers: warmed keys unanswered");
    let probes_due = length.div_duration_f64(COOLDOWN);
    vec![
        Row::at_most(work, Unit::Count, unanswered.iter().sum::<u32>().into(), 0.0),
        Row::at_most(
            "The same: origin calls once the breaker is open",
            Unit::Count,
            probes,
            probes_due,
        ),
        Row::at_most("The same: most loads at once in recovery", Unit::Count, peak, CAP as f64),
        Row::new(
            "The same: time from the origin's return to 1,000 reloads",
            Unit::Nanos,
            vec![(Who::Ours, recovery)],
            Target::None,
        ),
    ]
}

pub fn cold_start(_: &Settings) -> Vec<Row> {
    let [(peak, bytes), (tenfold_peak, tenfold_bytes)] = [10_000, 100_000].map(start_cold);
    let fewer = Who::Other("10,000 tasks");
    let memory = vec![(Who::Ours, tenfold_bytes), (fewer, bytes)];
    let cap = CAP as f64;
    vec![
        Row::at_most("Cold start, 10,000 tasks: most loads at once", Unit::Count, peak, cap),
        Row::at_most(
            "Cold start, 100,000 tasks: most loads at once",
            Unit::Count,
            tenfold_peak,
            cap,
        ),
        Row::new(
            "The same: the cache's peak memory",
            Unit::Bytes,
            memory,
            Target::Within(1.25, fewer),
        ),
    ]
}

/// The most loads at once, and the most bytes in use beyond the tasks themselves.
fn start_cold(tasks: u64) -> (f64, f64) {
    // On one thread, because that is where allocations are counted.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.expect("a runtime");
    let repo = Protected::new();
    let spawn = |id| {
        let repo = repo.clone();
        runtime.spawn(async move { repo.by_id(id).await })
    };
    let mut tasks: Vec<_> = (0..tasks).map(spawn).collect();
    let usage = measure(|| {
        for task in &mut tasks {
            drop(runtime.block_on(task).expect("no task panics"));
        }
    });
    (repo.origin.take_peak(), usage.bytes_max as f64)
}
