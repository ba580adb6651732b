use cacheable_runtime::{Cache, cacheable};

trait Repo {
    fn by_id(&self, id: u64) -> Option<u64>;
}

struct Users {
    cache: Cache,
}

#[cacheable]
impl Repo for Users {
    #[cacheable(ttl = "5")]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

fn main() {
    let users = Users { cache: Cache::new() };
    users.by_id(7);
    users.by_id_cache().invalidate(7);
}
