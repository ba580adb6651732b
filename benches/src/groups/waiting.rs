//! Ordinary async code with deadlines, streams, pools and nested calls, also beside no cache.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use cacheable_runtime::{Limits, cacheable};
use futures_util::future::{join, join_all};
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{StreamExt, poll};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::harness::origin::{Answer, Origin};
use crate::harness::{nanos, quantile};
use crate::report::{Figures, Row, Target, Unit, Who};
use crate::repos::fronts::Step::{FailsAfter, ReadsNeighbour, Takes};
use crate::repos::fronts::{Front, Script};
use crate::settings::Settings;

const ALL: &[Who] = &[Who::Ours, Who::Cached, Who::QuickCache, Who::Moka, Who::UNCACHED];
/// For options that no peer has.
const OURS: &[Who] = &[Who::Ours, Who::UNCACHED];
const HOUR: u64 = 3_600_000;
const HUNG_AFTER: Duration = Duration::from_secs(6);

impl Front {
    #[cacheable(batch = by_id)]
    fn blocking(&self, ids: &[u64]) -> HashMap<u64, u64> {
        ids.iter().map(|&id| (id, id)).collect()
    }

    #[cacheable(lock_timeout = "200ms")]
    async fn impatient(&self) -> Answer {
        self.query(0).await
    }

    #[cacheable(timeout = "500ms")]
    async fn timed(&self) -> Answer {
        self.query(0).await
    }

    /// Takes a connection from the pool if it is given one.
    #[cacheable(skip(pool), ttl = "20ms")]
    async fn pooled(&self, pool: Option<&Semaphore>, id: u64) -> Answer {
        let _connection = join_all(pool.map(Semaphore::acquire)).await;
        self.query(id).await
    }

    #[cacheable(skip(limits, origin), limits = limits)]
    async fn item(&self, limits: &Limits, origin: &Origin, id: u64) -> Answer {
        origin.query_async(id).await
    }

    #[cacheable(skip(limits, origin), limits = limits)]
    async fn list(&self, limits: &Limits, origin: &Origin, id: u64) -> Answer {
        let items = join_all((0..100).map(|nth| self.item(limits, origin, 100 * id + nth))).await;
        items.into_iter().sum()
    }
}

pub fn deadlines(_: &Settings) -> Vec<Row> {
    let failures = each(
        ALL,
        |nth| Takes(if nth == 0 { 1_500 } else { 100 }),
        async |front| {
            let call = |nth: u64| {
                after(10 * nth, async { timeout(ms(1_000), front.get(1)).await.is_err() })
            };
            join_all((0..300).map(call)).await.into_iter().filter(|failed| *failed).count() as f64
        },
    );
    let queries = each(
        ALL,
        |nth| Takes(if nth < 50 { 1 } else { 3_000 }),
        async |front| {
            join_all((1..=50).map(|id| front.get(id))).await;
            join_all((0..1_000).map(|nth| after(nth, front.get(0)))).await;
            (front.queries() - 50) as f64
        },
    );
    let recovery = each(
        OURS,
        |nth| Takes(if nth < 4 { HOUR } else { 10 }),
        async |front| {
            let mut calls: FuturesUnordered<_> =
                (0..5).map(|nth| after(200 * nth, time(front.impatient()))).collect();
            calls.next().await.expect("there are calls")
        },
    );
    let late = each(
        &[Who::Ours],
        |_| Takes(HOUR),
        async |front| join(front.timed(), after(470, time(front.timed()))).await.1,
    );
    let work = "300 calls with 1 s deadlines; the first query takes 1.5 s: calls that fail";
    vec![
        Row::new(work, Unit::Count, failures, Target::Reach(15.0)),
        Row::new("1,000 callers of a 3 s load: queries", Unit::Count, queries, Target::Reach(1.0)),
        within("A call after four loads have hung, `lock_timeout` of 200 ms", recovery, 400),
        within("A caller joins a stuck load at 470 of 500 ms: time to its timeout", late, 550),
    ]
}

pub fn unpolled(_: &Settings) -> Vec<Row> {
    let looping = each(
        ALL,
        |nth| Takes(if nth == 0 { 10 } else { 30 }),
        async |front| {
            let mut rows = stream::iter(0..8).map(|id| front.get(id)).buffered(4);
            let ask_for_the_next = async {
                while let Some(Ok(Some(id))) = rows.next().await {
                    drop(front.get(id + 1).await);
                }
            };
            time(ask_for_the_next).await
        },
    );
    let cancelled = each(
        ALL,
        |_| Takes(10),
        async |front| {
            let (mut leader, mut waiter) = (Box::pin(front.get(1)), pin!(front.get(1)));
            let _ = (poll!(&mut leader), poll!(&mut waiter));
            drop(leader);
            time(front.get(1)).await
        },
    );
    let blocking = each(
        OURS,
        |_| Takes(10),
        async |front| join(front.get(1), time(async { front.blocking(&[1]) })).await.1,
    );
    let cycle = each(
        ALL,
        |nth| if nth < 2 { ReadsNeighbour(20) } else { Takes(20) },
        async |front| time(join(front.get(0), front.get(1))).await,
    );
    vec![
        within("A loop asks for keys that its `buffered` stream has started", looping, 500),
        within("A call after a cancelled load whose waiter is not polled", cancelled, 200),
        within("A sync call for a key that a task on its thread is loading", blocking, 200),
        within("Two loads of 20 ms that each read the other's key", cycle, 60),
    ]
}

pub fn failures(_: &Settings) -> Vec<Row> {
    let waits = each(
        ALL,
        |_| FailsAfter(1_000),
        async |front| time(join_all((0..5_000).map(|_| front.get(1)))).await,
    );
    vec![within("5,000 callers; each query fails after 1 s: last answer", waits, 4_000)]
}

pub fn pool(_: &Settings) -> Vec<Row> {
    // Half of the tasks are in transactions, and call with the connection that they hold.
    let times = async |front: &Front| {
        let pool = &Semaphore::new(4);
        let call = async |task: u64, id| {
            let transaction = join_all((task % 2 == 1).then(|| pool.acquire())).await;
            front.pooled(transaction.is_empty().then_some(pool), id).await
        };
        let task = |task| stream::iter(0..100).then(move |nth| time(call(task, nth / 10)));
        join_all((0..32).map(|it| task(it).collect::<Vec<_>>())).await.concat()
    };
    let worst = each(OURS, |_| Takes(1), async move |it| quantile(&mut times(it).await, 1.0));
    let total = each(OURS, |_| Takes(1), async move |it| time(times(it)).await);
    vec![
        within("32 tasks on a pool of 4, half in transactions: slowest call", worst, 300),
        Row::new("The same: all 3,200 calls", Unit::Nanos, total, Target::Ahead(1.0)),
    ]
}

pub fn nested_limits(_: &Settings) -> Vec<Row> {
    let peak = each(
        &[Who::Ours],
        |_| Takes(0),
        async |front| {
            let limits = Limits::builder().max_concurrent(8).per_second(100).build();
            let origin = Origin::default();
            let lists = join_all((0..50).map(|id| front.list(&limits, &origin, id)));
            drop(timeout(ms(3_000), lists).await);
            origin.take_peak()
        },
    );
    let work = "50 lists each load 100 items, under a cap of 8: most queries at once";
    vec![Row::new(work, Unit::Count, peak, Target::Reach(8.0))]
}

/// Runs `scene` for each library at once, each on a thread that is left behind if it hangs.
fn each(
    who: &[Who],
    script: Script,
    scene: impl AsyncFn(&Front) -> f64 + Copy + Send + 'static,
) -> Figures {
    let start = |&who: &Who| {
        let (done, figure) = mpsc::channel();
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
            let front = Front::new(who, script);
            let scene = async { timeout(HUNG_AFTER, scene(&front)).await };
            runtime.expect("a runtime").block_on(scene).map(|figure| done.send(figure))
        });
        (who, figure)
    };
    let running: Vec<_> = who.iter().map(start).collect();
    let wait = |figure: mpsc::Receiver<_>| figure.recv_timeout(HUNG_AFTER).unwrap_or(f64::INFINITY);
    running.into_iter().map(|(who, figure)| (who, wait(figure))).collect()
}

fn within(work: &str, figures: Figures, millis: u64) -> Row {
    Row::new(work, Unit::Nanos, figures, Target::Reach(nanos(ms(millis))))
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

async fn after<T>(millis: u64, call: impl Future<Output = T>) -> T {
    sleep(ms(millis)).await;
    call.await
}

async fn time(call: impl Future) -> f64 {
    let start = Instant::now();
    call.await;
    nanos(start.elapsed())
}
