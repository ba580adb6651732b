use cacheable_runtime::{Cache, cacheable};

#[derive(Clone)]
struct User(u64);

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable(remote = "users")]
    fn by_id(&self, id: u64) -> Option<User> {
        Some(User(id))
    }
}

fn main() {}
