use cacheable_runtime::cacheable;

#[cacheable(skip(db), cache = db.as_ref())]
fn by_id(db: impl AsRef<cacheable_runtime::Cache>) -> Option<u64> {
    drop(db);
    None
}

fn main() {}
