use cacheable_runtime::cacheable;

#[cacheable(refresh = "10m")]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
