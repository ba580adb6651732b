use cacheable_runtime::cacheable;

#[cacheable]
fn by_id(id: u64) -> Option<u64> {
    Some(id.to_string())
}

fn main() {}
