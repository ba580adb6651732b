use cacheable_runtime::cacheable;

#[cacheable]
fn by_id(id: u64) -> Option<impl ToString> {
    Some(id)
}

fn main() {}
