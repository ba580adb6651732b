use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    pub async fn by_id(&self, id: u64) -> Result<u64, String> {
        Ok(id)
    }
}

fn main() {}
