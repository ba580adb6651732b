use cacheable_runtime::{Cache, Table, cacheable};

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
    #[cacheable(reads(Post { id: self.tenant + id }))]
    fn get(&self, id: u64) -> Option<Post> {
        let _ = id;
        None
    }
}

fn main() {}
