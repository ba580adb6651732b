use cacheable_runtime::Table;

#[derive(Table)]
#[table(name = "posts", fixed(id))]
struct Post {
    id: u64,
}

fn main() {}
