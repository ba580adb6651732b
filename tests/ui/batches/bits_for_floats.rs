use std::collections::HashMap;

use cacheable_runtime::cacheable;

#[cacheable]
fn root(number: f64) -> Option<f64> {
    Some(number.sqrt())
}

#[cacheable(batch = root)]
fn roots(numbers: &[u64]) -> HashMap<u64, f64> {
    numbers.iter().map(|number| (*number, 0.0)).collect()
}

fn main() {}
