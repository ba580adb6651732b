//! Seeded key streams, so that every contender and every run sees the same requests.

use fastrand::Rng;

const SEED: u64 = 0x5eed;
const SKEW: f64 = 0.99;

/// Requests for the ids `0..keys`, Zipf-distributed. Popular ids are scattered over the range, so
/// that a cache filled in order does not hold them side by side.
pub fn zipf(keys: u64) -> Vec<u64> {
    let mut rng = Rng::with_seed(SEED);
    let mut by_rank: Vec<u64> = (0..keys).collect();
    rng.shuffle(&mut by_rank);

    let mut total = 0.0;
    let add_weight = |rank| {
        total += (rank as f64).powf(-SKEW);
        total
    };
    let cumulative: Vec<f64> = (1..=keys).map(add_weight).collect();
    let draw = |_| {
        let point = rng.f64() * total;
        by_rank[cumulative.partition_point(|&sum| sum < point)]
    };
    (0..(keys * 4).next_power_of_two().clamp(1 << 16, 1 << 22)).map(draw).collect()
}

/// No table has a row at or above this id.
pub const FIRST_ABSENT: u64 = 1 << 40;

/// Random ids that have no row.
pub fn absent(count: u64) -> impl Iterator<Item = u64> {
    let mut rng = Rng::with_seed(SEED);
    (0..count).map(move |_| rng.u64(FIRST_ABSENT..))
}
