use cacheable_runtime::cacheable;

#[cacheable]
fn by_id(id: u64) {
    println!("{id}");
}

fn main() {}
