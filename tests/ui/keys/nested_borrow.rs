use cacheable_runtime::cacheable;

#[cacheable]
fn by_id(names: &[&str]) -> Option<u64> {
    names.first()?.parse().ok()
}

fn main() {}
