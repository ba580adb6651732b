use cacheable_runtime::cacheable;

#[cacheable(not_found(|error| *error == id, || id))]
fn by_id(id: u64) -> Result<u64, u64> {
    Err(id)
}

fn main() {}
