use cacheable_runtime::cacheable;

#[cacheable]
fn by_id(id: &mut u64) -> Option<u64> {
    Some(*id)
}

fn main() {}
