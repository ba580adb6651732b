use cacheable_runtime::cacheable;

#[cacheable(ttl = "99999999999999999999h")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
