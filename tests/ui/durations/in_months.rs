use cacheable_runtime::cacheable;

#[cacheable(ttl = "5M")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
