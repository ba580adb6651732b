use cacheable_runtime::cacheable;

#[cacheable(lock_timeout = "0s")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
