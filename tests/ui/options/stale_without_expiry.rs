use cacheable_runtime::cacheable;

#[cacheable(ttl = "never", stale = "1m")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
