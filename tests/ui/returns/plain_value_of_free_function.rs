use cacheable_runtime::cacheable;

#[cacheable]
fn length(name: &str) -> usize {
    name.len()
}

fn main() {}
