use cacheable_runtime::{Cache, cacheable};

#[derive(Clone)]
struct Page<T>(Vec<T>);

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable(weigh = |page| page.0.len())]
    fn page(&self) -> Page<u8> {
        Page(Vec::new())
    }
}

fn main() {}
