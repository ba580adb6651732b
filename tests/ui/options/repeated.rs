use cacheable_runtime::cacheable;

#[cacheable(ttl = "5m", ttl = "1m")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
