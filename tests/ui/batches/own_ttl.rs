use std::collections::HashMap;

use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }

    #[cacheable(batch = by_id, ttl = "1m")]
    fn by_ids(&self, ids: &[u64]) -> HashMap<u64, u64> {
        unimplemented!("{:?}", ids)
    }
}

fn main() {}
