use cacheable_runtime::{Cache, cacheable};

type Rows = Vec<Result<u8, String>>;

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    async fn all(&self) -> Result<Rows, String> {
        Ok(Vec::new())
    }
}

fn main() {}
