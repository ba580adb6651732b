use cacheable_runtime::cacheable;

#[cacheable(key(ratios: Vec<f32> = vec![0.5]))]
fn by_id(id: u64) -> Option<u64> {
    Some(id)
}

fn main() {}
