use cacheable_runtime::cacheable;

#[cacheable(nul_ttl = "30s")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
