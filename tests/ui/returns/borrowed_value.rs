use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    fn name(&self, name: &str) -> Option<&str> {
        name.is_empty().then_some("nobody")
    }
}

fn main() {}
