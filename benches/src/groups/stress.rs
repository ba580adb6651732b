//! Stampedes, failing origins, races with writes, floods and recursion.

use std::cell::Cell;
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::harness::origin::{Answer, Origin};
use crate::harness::{Child, keys, nanos, on_threads, overall, time};
use crate::report::{Figures, Row, Target, Unit, Who};
use crate::repos::shields::{self, Shield, shield};
use crate::settings::Settings;

const CALLERS: usize = 100;

pub fn stampede(_: &Settings) -> Vec<Row> {
    let origin = Origin::default();
    let calls = each_library(|cache| {
        on_threads(CALLERS, |_| cache.get(1, &|| origin.query(1)));
        origin.take_calls()
    });
    vec![Row::new(
        "100 callers, one missing key: origin calls",
        Unit::Count,
        calls,
        Target::Reach(1.0),
    )]
}

pub fn failing_origin(_: &Settings) -> Vec<Row> {
    let origin = Origin::default();
    origin.set_down(true);
    let mut calls = Vec::new();
    let waits = Who::LIBRARIES.map(|who| {
        let cache = shield(who);
        let wait = last_answer(CALLERS, |_| drop(cache.get(1, &|| origin.query(1))));
        calls.push((who, origin.take_calls()));
        (who, wait)
    });

    // The peers treat every error type alike.
    let ours = shields::Ours::default();
    on_threads(CALLERS, |_| ours.sharing_errors(1, &|| origin.query(1)));
    let mut shared = calls.clone();
    shared[0] = (Who::Ours, origin.take_calls());

    let work = "100 callers, origin fails after 20 ms: last answer";
    vec![
        Row::new(work, Unit::Nanos, waits.into(), Target::Reach(8.0 * nanos(Origin::DELAY))),
        Row::new("The same: origin calls", Unit::Count, calls, Target::None),
        Row::new(
            "The same, with `E: Clone`: origin calls",
            Unit::Count,
            shared,
            Target::Reach(1.0),
        ),
    ]
}

pub fn invalidation_during_load(_: &Settings) -> Vec<Row> {
    let serves_old_value = |cache: &dyn Shield, id| {
        let step = Barrier::new(2);
        let overtaken_query = || {
            step.wait();
            step.wait();
            Ok(Some(0))
        };
        thread::scope(|scope| {
            scope.spawn(|| cache.get(id, &overtaken_query));
            step.wait();
            cache.invalidate(id);
            step.wait();
        });
        matches!(cache.get(id, &|| Ok(Some(1))), Ok(Some(0)))
    };
    let old =
        each_library(|cache| (0..20).filter(|&id| serves_old_value(cache, id)).count() as f64);
    let work = "Invalidated during a load: old value served afterwards, of 20";
    vec![Row::new(work, Unit::Count, old, Target::Reach(0.0))]
}

/// Ten absent ids arrive for each real read, and each is asked for three times.
pub fn flood(settings: &Settings) -> Vec<Row> {
    const HOT: u64 = 5_000;
    let absent: Vec<u64> = keys::absent(settings.pick(1_000_000, 200_000)).collect();
    let hit_ratios = each_library(|cache| {
        let misses = Cell::new(0);
        let read = |id| {
            let query = || {
                misses.set(misses.get() + 1);
                Ok(Some(id))
            };
            drop(cache.get(id, &query));
        };
        (0..HOT).cycle().take(3 * HOT as usize).for_each(read);
        misses.set(0);
        let mut rng = fastrand::Rng::with_seed(1);
        for ten in absent.chunks(10) {
            ten.repeat(3).into_iter().for_each(|id| drop(cache.get(id, &|| Ok(None))));
            read(rng.u64(..HOT));
        }
        100.0 * (1.0 - f64::from(misses.get()) / (absent.len() / 10) as f64)
    });
    let work = "Hit ratio on 5,000 hot rows during a flood of absent ids";
    vec![Row::new(work, Unit::HitRatio, hit_ratios, Target::Reach(100.0))]
}

pub fn cold_keys(_: &Settings) -> Vec<Row> {
    const LOAD: Duration = Duration::from_millis(50);
    let query = || {
        thread::sleep(LOAD);
        Ok(Some(0))
    };
    let waits = each_library(|cache| last_answer(64, |id| drop(cache.get(id as u64, &query))));
    let work = "64 different cold keys, 50 ms loads: last answer";
    vec![Row::new(work, Unit::Nanos, waits, Target::Reach(1.5 * nanos(LOAD)))]
}

/// A call from within a load. Each runs in a process of its own, which a hang cannot outlive.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Nesting {
    Fibonacci,
    OwnKey,
}

const PATIENCE: Duration = Duration::from_secs(1);

pub fn nesting(_: &Settings) -> Vec<Row> {
    let row = |(work, nesting)| {
        let children =
            Who::LIBRARIES.map(|who| (who, Child::start(&["nest", nesting, who.name()])));
        let times = children.map(|(who, mut child)| (who, child.figure()));
        Row::new(work, Unit::Nanos, times.into(), Target::Reach(nanos(PATIENCE)))
    };
    [("Recursive `fib(90)`", "fibonacci"), ("A loader re-enters its own key", "own-key")]
        .map(row)
        .into()
}

/// Prints how long it took, or infinity.
pub fn nest(nesting: Nesting, library: &str) {
    let who = Who::LIBRARIES.into_iter().find(|who| who.name() == library);
    let cache = shield(who.expect("the name of a library"));
    let (done, outcome) = mpsc::channel();
    thread::spawn(move || {
        done.send(time(|| match nesting {
            Nesting::Fibonacci => drop(fibonacci(&*cache, 90)),
            Nesting::OwnKey => drop(cache.get(1, &|| cache.get(1, &|| Ok(Some(1))))),
        }))
    });
    println!("{}", outcome.recv_timeout(PATIENCE).unwrap_or(f64::INFINITY));
}

fn fibonacci(cache: &dyn Shield, n: u64) -> Answer {
    cache.get(n, &|| match n {
        0 | 1 => Ok(Some(n)),
        _ => Ok(fibonacci(cache, n - 1)?.zip(fibonacci(cache, n - 2)?).map(|(a, b)| a + b)),
    })
}

fn each_library(measure: impl Fn(&dyn Shield) -> f64) -> Figures {
    Who::LIBRARIES.map(|who| (who, measure(&*shield(who)))).into()
}

/// The time from the first caller's start to the last one's answer.
fn last_answer(callers: usize, call: impl Fn(usize) + Sync) -> f64 {
    let spans = on_threads(callers, |caller| {
        let start = Instant::now();
        call(caller);
        start..Instant::now()
    });
    overall(spans)
}
