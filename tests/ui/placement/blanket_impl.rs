use cacheable_runtime::{Cache, cacheable};

trait Repo {
    fn by_id(&self, id: u64) -> Option<u64>;
}

#[cacheable]
impl<T: AsRef<Cache>> Repo for T {
    #[cacheable(cache = self.as_ref())]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

fn main() {}
