use std::collections::HashMap;

use cacheable_runtime::cacheable;

#[cacheable]
fn by_ids(ids: &[u64]) -> HashMap<u64, u64> {
    ids.iter().map(|id| (*id, *id)).collect()
}

fn main() {}
