use cacheable_runtime::{Cache, cacheable};

struct User(u64);

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable(ttl = "1m", weigh = |user| user.0)]
    fn by_id(&self, id: u64) -> Result<Option<User>, String> {
        Ok(Some(User(id)))
    }
}

fn main() {}
