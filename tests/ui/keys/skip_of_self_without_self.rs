use cacheable_runtime::cacheable;

#[cacheable(skip(self))]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
