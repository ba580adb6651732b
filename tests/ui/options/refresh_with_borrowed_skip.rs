use cacheable_runtime::{Cache, cacheable};

#[derive(Clone)]
struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable(refresh = "1m", skip(db))]
    fn by_id(&self, db: &str, id: u64) -> Option<u64> {
        db.parse().ok().or(Some(id))
    }
}

fn main() {}
