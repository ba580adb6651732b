use cacheable_runtime::{Cache, cacheable};

struct User(u64);

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> User {
        User(id)
    }
}

fn main() {}
