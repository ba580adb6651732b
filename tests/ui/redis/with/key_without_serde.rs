use cacheable_runtime::{Cache, cacheable};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Id(u64);

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable(remote = "users")]
    fn by_id(&self, id: Id) -> Option<u64> {
        Some(id.0)
    }
}

fn main() {}
