use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> impl Future<Output = Option<u64>> + 'static {
        async move { Some(id) }
    }
}

fn main() {}
