use cacheable_runtime::cacheable;

#[cacheable(plain)]
fn by_id(id: u8) -> Result<u8, String> {
    Ok(id)
}

fn main() {}
