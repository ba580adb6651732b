use cacheable_runtime::Table;

#[derive(Table)]
#[table(name = "posts", by(score))]
struct Post {
    score: f64,
}

fn main() {}
