use cacheable_runtime::cacheable;

#[cacheable]
fn by_id(id: impl Into<u64>) -> Option<u64> {
    Some(id.into())
}

fn main() {}
