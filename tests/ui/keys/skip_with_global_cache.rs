use cacheable_runtime::cacheable;

#[cacheable(skip(db))]
fn by_id(db: &str) -> Option<u64> {
    db.parse().ok()
}

fn main() {}
