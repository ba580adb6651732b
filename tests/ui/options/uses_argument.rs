use cacheable_runtime::cacheable;

#[cacheable(capacity = id)]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
