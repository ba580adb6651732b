//! How much of a key stream each eviction policy keeps off the origin.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::harness::{keys, with_commas};
use crate::report::{Row, Target, Unit, Who};
use crate::repos::tables::{ById, queries_during};
use crate::repos::{Field, Repo, bounded_set_ups};
use crate::settings::Settings;

/// A recorded key stream.
#[derive(Clone)]
pub struct Trace {
    name: String,
    ids: Vec<u64>,
}

pub fn looping(_: &Settings) -> Vec<Row> {
    let ids: Vec<u64> = (0..1_011).cycle().take(500 * 1_011).collect();
    vec![replay("a loop over 1,011 keys", &ids, 900, Target::Points(5.0))]
}

pub fn zipf(_: &Settings) -> Vec<Row> {
    let ids = keys::zipf(100_000);
    [1_000, 10_000].map(|size| replay("Zipf over 100,000 keys", &ids, size, Target::None)).into()
}

pub fn traces(settings: &Settings) -> Vec<Row> {
    let rows = |Trace { name, ids }: &Trace| {
        let capacities = if ids.len() < 100_000 { [500, 4_000] } else { [1_000, 10_000] };
        capacities.map(|capacity| replay(name, ids, capacity, Target::Points(0.0)))
    };
    settings.traces.iter().flat_map(|folder| &folder.0).flat_map(rows).collect()
}

fn replay(name: &str, ids: &[u64], capacity: u64, target: Target) -> Row {
    let hit_ratio = |misses: u64| 100.0 * (1.0 - misses as f64 / ids.len() as f64);
    let through = |repo: &dyn Repo<ById>| {
        // Settling often stops a library that evicts late from holding more than its capacity.
        let misses = queries_during(|| {
            for some in ids.chunks(16) {
                repo.read(some);
                repo.settle();
            }
        });
        hit_ratio(misses)
    };
    let mut figures = Field::new(bounded_set_ups(), capacity, 0).figures(through);
    figures.push((Who::QuickCache, hit_ratio(unsharded_quick_cache_misses(ids, capacity))));
    let work = format!("Hit ratio, {name}, capacity {}", with_commas(capacity));
    Row::new(work, Unit::HitRatio, figures, target)
}

/// `quick_cache` keeps more of the right keys in one shard, filled by plain inserts.
fn unsharded_quick_cache_misses(ids: &[u64], capacity: u64) -> u64 {
    let mut cache = quick_cache::unsync::Cache::new(capacity as usize);
    let mut misses = 0;
    for &id in ids {
        if cache.get(&id).is_none() {
            cache.insert(id, ());
            misses += 1;
        }
    }
    misses
}

/// The traces of a folder, read before anything runs so that a mistake shows at once.
#[derive(Clone)]
pub struct Traces(Vec<Trace>);

impl Traces {
    pub fn read(folder: &str) -> Result<Self, String> {
        let mut traces = Vec::new();
        for entry in fs::read_dir(folder).map_err(|why| why.to_string())? {
            let path = entry.map_err(|why| why.to_string())?.path();
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            if let Some(name) = file.strip_suffix(".txt.gz").or(file.strip_suffix(".txt")) {
                let ids = read_ids(&path).map_err(|why| format!("{file}: {why}"))?;
                traces.push(Trace { name: name.to_owned(), ids });
            }
        }
        if traces.is_empty() {
            return Err("it holds no `.txt` or `.txt.gz` file".to_owned());
        }
        traces.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self(traces))
    }
}

fn read_ids(path: &Path) -> io::Result<Vec<u64>> {
    let file = File::open(path)?;
    let is_packed = path.extension().is_some_and(|extension| extension == "gz");
    let text: Box<dyn Read> =
        if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let parse = |(line, number): (io::Result<String>, u64)| {
        let mistake = |_| io::Error::other(format!("line {number} is not an unsigned integer"));
        line?.trim().parse().map_err(mistake)
    };
    let ids: Vec<u64> =
        BufReader::new(text).lines().zip(1..).map(parse).collect::<Result<_, _>>()?;
    if ids.is_empty() { Err(io::Error::other("it is empty")) } else { Ok(ids) }
}
