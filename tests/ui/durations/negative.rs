use cacheable_runtime::cacheable;

#[cacheable(ttl = "-1s")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
