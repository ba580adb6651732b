use cacheable_runtime::cacheable;

#[cacheable(key(tenant = 1))]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
