use cacheable_runtime::Table;

#[derive(Table)]
enum Post {}

fn main() {}
