use cacheable_runtime::cacheable;

#[cacheable]
fn by_id(id: u8) -> Option<Result<u8, String>> {
    Some(Ok(id))
}

fn main() {}
