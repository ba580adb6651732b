use std::collections::HashMap;

use cacheable_runtime::{Cache, cache_evict, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable(tll = "5m")]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }

    #[cacheable(batch = by_id)]
    fn by_ids(&self, ids: &[u64]) -> HashMap<u64, u64> {
        ids.iter().map(|id| (*id, *id)).collect()
    }

    #[cache_evict(self.by_id(id))]
    fn delete(&self, id: u64) {
        println!("{id}");
    }
}

fn main() {
    let users = Users { cache: Cache::new() };
    users.by_id(7);
    users.by_id_cache().invalidate(7);
}
