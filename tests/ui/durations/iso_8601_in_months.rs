use cacheable_runtime::cacheable;

#[cacheable(ttl = "P11M")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
