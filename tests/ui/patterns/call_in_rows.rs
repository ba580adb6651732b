use cacheable_runtime::{Cache, Table, rows};

#[derive(Clone, Table)]
#[table(name = "posts", by(id, slug))]
struct Post {
    id: u64,
    slug: String,
    title: String,
}

fn forget(cache: &Cache) {
    cache.invalidate(rows!(by_id(1)));
}

fn main() {}
