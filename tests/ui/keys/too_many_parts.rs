use cacheable_runtime::cacheable;

#[cacheable]
fn by_id(_: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8) -> Option<u64> {
    None
}

fn main() {}
