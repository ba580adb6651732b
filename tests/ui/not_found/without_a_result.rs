use cacheable_runtime::cacheable;

enum Error {
    NotFound,
}

#[cacheable(not_found = Error::NotFound, validate = id > 0)]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
