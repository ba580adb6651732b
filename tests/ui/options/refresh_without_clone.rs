use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable(refresh = "1m")]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

fn main() {}
