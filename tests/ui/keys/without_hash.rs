use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    fn near(&self, shop: u32, route: Vec<f64>) -> Option<f64> {
        Some(route.first()? + f64::from(shop))
    }
}

fn main() {}
