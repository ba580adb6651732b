use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable(timeout = "1s")]
    async fn by_id(&self, id: u64) -> Result<Option<u64>, String> {
        Ok(Some(id))
    }
}

fn main() {}
