use cacheable_runtime::cacheable;

#[cacheable(version = 2)]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
