use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    fn name(&self) -> &str {
        "Ada"
    }
}

fn main() {}
