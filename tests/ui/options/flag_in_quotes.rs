use cacheable_runtime::cacheable;

#[cacheable(lock = "true")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
