use cacheable_runtime::cacheable;

enum Error {
    NotFound,
}

#[cacheable(not_found = Error::NotFound)]
fn by_id(id: u64) -> Result<u64, String> {
    Ok(id)
}

fn main() {}
