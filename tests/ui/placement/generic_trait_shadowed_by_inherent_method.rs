use cacheable_runtime::{Cache, cacheable};

trait Count<Table> {
    #[cacheable]
    fn count(&self) -> Option<usize>;
}

struct Db {
    cache: Cache,
}

impl Db {
    #[cacheable]
    pub fn count(&self) -> Option<usize> {
        Some(0)
    }
}

impl<Table> Count<Table> for Db {
    #[cacheable]
    fn count(&self) -> Option<usize> {
        Some(size_of::<Table>())
    }
}

fn main() {}
