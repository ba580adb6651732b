use cacheable_runtime::Table;

#[derive(Table)]
#[table(name = "posts", by(author_id))]
struct Post {
    id: u64,
}

fn main() {}
