use cacheable_runtime::{Cache, cacheable};

trait Repo {
    fn by_id(&self, id: u64) -> Option<u64>;
}

struct Users {
    cache: Cache,
}

impl Repo for Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

fn main() {}
