use cacheable_runtime::{Cache, cacheable};

struct Users {
    cache: Cache,
}

impl Users {
    #[cacheable]
    fn near(&self, shop: u32, latitude: f64) -> Option<f64> {
        Some(latitude + f64::from(shop))
    }
}

fn main() {}
