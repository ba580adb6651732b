use cacheable_runtime::cacheable;

#[cacheable]
fn by_id(#[cfg(unix)] _id: u64) -> Option<u64> {
    None
}

fn main() {}
