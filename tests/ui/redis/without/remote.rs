use cacheable_runtime::cacheable;

#[cacheable(remote = "users")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
