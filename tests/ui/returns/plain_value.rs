use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> u64 {
        id
    }
}

fn main() {}
