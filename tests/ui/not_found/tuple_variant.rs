use cacheable_runtime::cacheable;

enum Error {
    NotFound(u64),
}

#[cacheable(not_found = Error::NotFound)]
fn by_id(id: u64) -> Result<u64, Error> {
    Err(Error::NotFound(id))
}

fn main() {}
