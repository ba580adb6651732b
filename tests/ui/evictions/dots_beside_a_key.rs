use cacheable_runtime::{Cache, cache_evict, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }

    #[cache_evict(self.by_id(id, ..))]
    fn delete(&self, id: u64) {
        let _ = id;
    }
}

fn main() {}
