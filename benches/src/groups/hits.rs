//! The time of a call that finds its row in the cache.

use std::convert::Infallible;
use std::time::Instant;

use foldhash::fast::RandomState;

use super::misses;
use crate::harness::{Runner, counted, race};
use crate::report::{Row, Target, Unit, Who};
use crate::repos::tables::{
    ByEmail, ById, ByTriple, ByUrl, Pages, Profiles, SharedProfiles, Table, queries_during,
};
use crate::repos::{Field, Ours, TTL, set_ups};
use crate::settings::Settings;

pub const ROWS: u64 = 10_000;

/// The numbers of threads to measure on, and the target for each.
type Aims<'a> = &'a [(usize, Target)];

const USUAL: Aims = &[(1, Target::Ahead(2.5)), (2, Target::Ahead(4.0))];
/// Where no more is promised, the target is to be no slower than any peer.
pub const UNTUNED: Aims = &[(1, Target::Ahead(1.0)), (2, Target::Ahead(1.0))];
const NO_TARGET: Aims = &[(1, Target::None), (2, Target::None)];

pub fn hot_key(settings: &Settings) -> Vec<Row> {
    let aims = [(1, Target::Ahead(3.0)), (2, Target::Ahead(4.0))];
    let field = Field::<ById>::new(set_ups(), ROWS, 1);
    charted(hits(settings, "Hit, one hot key", &field, 1, &aims))
}

pub fn ten_thousand_keys(settings: &Settings) -> Vec<Row> {
    charted(on_table::<ById>(settings, "Hit, 10,000 keys", ROWS, USUAL))
}

pub fn million_keys(settings: &Settings) -> Vec<Row> {
    let aims = [(1, Target::Ahead(2.5)), (2, Target::Ahead(2.5))];
    charted(on_table::<ById>(settings, "Hit, 1,000,000 keys", 1_000_000, &aims))
}

pub fn str_keys(settings: &Settings) -> Vec<Row> {
    charted(on_table::<ByEmail>(settings, "Hit, `&str` keys", ROWS, USUAL))
}

pub fn string_rows(settings: &Settings) -> Vec<Row> {
    let mut rows = on_table::<Profiles>(settings, "Hit, row with two `String`s", ROWS, NO_TARGET);
    rows.extend(on_table::<SharedProfiles>(settings, "Hit, that row in an `Arc`", ROWS, NO_TARGET));
    rows
}

pub fn large_values(settings: &Settings) -> Vec<Row> {
    hits_and_miss::<Pages>(settings, "10 KiB values", 1_000)
}

pub fn tuple_keys(settings: &Settings) -> Vec<Row> {
    hits_and_miss::<ByTriple>(settings, "keys of three integers", ROWS)
}

pub fn long_keys(settings: &Settings) -> Vec<Row> {
    hits_and_miss::<ByUrl>(settings, "256-byte keys", ROWS)
}

pub fn asynchronous(settings: &Settings) -> Vec<Row> {
    let ours = Ours::new(2 * ROWS);
    let quick = quick_cache::sync::Cache::new(2 * ROWS as usize);
    let moka = moka::future::Cache::builder().max_capacity(2 * ROWS).time_to_live(TTL);
    let moka = moka.build_with_hasher(RandomState::default());
    // `cached` has no in-memory store that awaits: async code uses the same ones.
    let cached = Field::<ById>::new(set_ups().filter(|it| it.who == Who::Cached), 2 * ROWS, ROWS);

    let mut runners = cached.runners(|repo, ids| repo.read(ids));
    runners.extend([
        Runner::awaiting(Who::Ours, async |&id| ours.by_id_async(id).await),
        Runner::awaiting(Who::Moka, async |&id| {
            moka.get_with(id, async { ById::query(&id) }).await
        }),
        Runner::awaiting(Who::QuickCache, async |id: &u64| {
            match quick.get(id) {
                Some((row, deadline)) if Instant::now() < deadline => return row,
                Some(_) => drop(quick.remove(id)),
                None => {}
            }
            let load = async { Ok::<_, Infallible>((ById::query(id), Instant::now() + TTL)) };
            let Ok((row, _)) = quick.get_or_insert_async(id, load).await;
            row
        }),
    ]);
    fill(&runners);
    charted(timed(settings, "Hit, async", &ById::requests(ROWS), &runners, USUAL))
}

fn hits_and_miss<T: Table>(settings: &Settings, what: &str, rows: u64) -> Vec<Row> {
    let mut table = on_table::<T>(settings, &format!("Hit, {what}"), rows, UNTUNED);
    table.push(misses::at_capacity::<T>(settings, &format!("Miss, {what}"), rows, 1, 0.9));
    table
}

fn on_table<T: Table>(settings: &Settings, work: &str, rows: u64, aims: Aims) -> Vec<Row> {
    hits(settings, work, &Field::<T>::holding(rows), rows, aims)
}

/// Times requests for the first `rows` rows, which everyone in the field must hold.
pub fn hits<T: Table>(
    settings: &Settings,
    work: &str,
    field: &Field<T>,
    rows: u64,
    aims: Aims,
) -> Vec<Row> {
    timed(settings, work, &T::requests(rows), &field.runners(|repo, keys| repo.read(keys)), aims)
}

/// Times runners that must already hold every key of the stream.
pub fn timed<K: Sync>(
    settings: &Settings,
    work: &str,
    stream: &[K],
    runners: &[Runner<'_, K>],
    aims: Aims,
) -> Vec<Row> {
    let sample = &stream[..stream.len().min(1 << 16)];
    let misses = queries_during(|| runners.iter().for_each(|runner| runner.serve(sample)));
    assert_eq!(misses, 0, "\"{work}\" would time misses as well");

    let row = |&(threads, target)| {
        let figures = race(settings, threads, stream, runners);
        Row::new(
            format!("{work}, {}", counted(threads as u64, "thread")),
            Unit::Nanos,
            figures,
            target,
        )
    };
    aims.iter().map(row).collect()
}

/// Times another way to reach a cached row, which may take `factor` times as long as a plain hit.
pub fn beside_plain_hit<T>(
    settings: &Settings,
    work: &str,
    factor: f64,
    call: impl Fn(u64) -> T + Sync,
) -> Row {
    let plain = Ours::new(2 * ROWS);
    let runners =
        [Runner::each(Who::Ours, |&id| call(id)), Runner::each(Who::PLAIN, |&id| plain.by_id(id))];
    beside_plain(settings, work, factor, &runners)
}

/// The same, for runners of the caller's own making. One of them is [`Who::PLAIN`].
pub fn beside_plain(settings: &Settings, work: &str, factor: f64, runners: &[Runner<u64>]) -> Row {
    fill(runners);
    let aims = [(1, Target::Within(factor, Who::PLAIN))];
    timed(settings, work, &ById::requests(ROWS), runners, &aims).remove(0)
}

fn fill(runners: &[Runner<u64>]) {
    let every_id: Vec<u64> = (0..ROWS).collect();
    runners.iter().for_each(|runner| runner.serve(&every_id));
}

fn charted(rows: Vec<Row>) -> Vec<Row> {
    rows.into_iter().map(Row::charted).collect()
}
