use cacheable_runtime::{Cache, cacheable};

trait Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> Option<u64>;
}

trait Orders {
    #[cacheable]
    fn by_id(&self, id: u64) -> Option<u64>;
}

struct Db {
    cache: Cache,
}

impl Users for Db {
    #[cacheable]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

impl Orders for Db {
    #[cacheable(handle = Orders)]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

fn main() {}
