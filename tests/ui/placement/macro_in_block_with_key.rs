use cacheable_runtime::{Cache, cacheable};

macro_rules! finder {
    () => {};
}

struct Users {
    cache: Cache,
}

#[cacheable(key(tenant: u32 = 1))]
impl Users {
    finder!();
}

fn main() {}
