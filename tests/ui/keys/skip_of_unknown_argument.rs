use cacheable_runtime::cacheable;

#[cacheable(skip(db))]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
