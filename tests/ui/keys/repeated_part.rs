use cacheable_runtime::cacheable;

#[cacheable(key(shard: u8 = 1, shard: u8 = 2))]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
