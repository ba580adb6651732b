use cacheable_runtime::Table;

#[derive(Table)]
struct Post {
    id: u64,
}

fn main() {}
