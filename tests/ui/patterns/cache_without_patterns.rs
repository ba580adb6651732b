use cacheable_runtime::{Cache, Table, cache_evict};

#[derive(Clone, Table)]
#[table(name = "posts", by(id, slug))]
struct Post {
    id: u64,
    slug: String,
    title: String,
}

struct Posts {
    cache: Cache,
    tenant: u64,
}

impl Posts {
    #[cache_evict(cache = self.cache, self.other(id))]
    fn get(&self, id: u64) -> Option<Post> {
        let _ = id;
        None
    }
}

fn main() {}
