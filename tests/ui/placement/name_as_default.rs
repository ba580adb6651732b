use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

#[cacheable(name = "users")]
impl Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

fn main() {
    let users = Users { cache: Cache::new() };
    users.by_id(7);
    users.by_id_cache().invalidate(7);
}
