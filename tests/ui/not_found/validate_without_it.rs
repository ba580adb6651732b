use cacheable_runtime::cacheable;

#[cacheable(validate = id > 0)]
fn by_id(id: u64) -> Result<u64, String> {
    Ok(id)
}

fn main() {}
