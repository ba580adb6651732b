use cacheable_runtime::cacheable;

#[cacheable]
fn by_id(id: u8) -> Result<Result<u8, String>, ()> {
    Ok(Ok(id))
}

fn main() {}
