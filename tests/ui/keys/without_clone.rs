use cacheable_runtime::{Cache, cacheable};

#[derive(PartialEq, Eq, Hash)]
struct Filter(u64);

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    pub async fn find(&self, filter: &Filter) -> Option<u64> {
        Some(filter.0)
    }
}

fn main() {}
