use cacheable_runtime::{Cache, cacheable};

macro_rules! count {
    () => {
        #[cacheable]
        fn count(&self) -> Option<usize> {
            Some(0)
        }
    };
}

trait Count {
    #[cacheable]
    fn count(&self) -> Option<usize>;
}

struct Db {
    cache: Cache,
}

impl Db {
    count!();
}

impl Count for Db {
    count!();
}

fn main() {}
