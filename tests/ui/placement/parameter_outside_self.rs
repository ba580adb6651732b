use cacheable_runtime::{Cache, cacheable};

trait Repo<T> {
    fn by_id(&self, id: u64) -> Option<u64>;
}

struct Users {
    cache: Cache,
}

#[cacheable]
impl<T> Repo<T> for Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

fn main() {}
