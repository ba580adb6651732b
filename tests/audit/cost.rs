//! An audit must not cost the database more than its share.

use cacheable_runtime::{Cache, Limits, cacheable};
use futures::FutureExt;

use crate::shop::Shop;

impl Shop {
    #[cacheable]
    fn fibonacci(&self, n: u64) -> u64 {
        if n < 2 { n } else { self.fibonacci(n - 1) + self.fibonacci(n - 2) }
    }
}

#[test]
fn the_audits_of_a_recursion_do_not_multiply() {
    let shop = Shop::with(Cache::builder().audit(1.0));
    assert_eq!(shop.fibonacci(24), 46_368);
    assert!(shop.fibonacci_cache().stats().loads <= 25 * 1_000);
}

#[test]
fn audits_leave_some_of_the_rate_to_misses() {
    let shop = Shop::with(Cache::builder().audit(1.0));
    let limits = Limits::builder().clock(shop.clock.clone()).per_second(50).build();
    let shop = Shop { limits, ..shop };
    for _ in 0..100 {
        assert_eq!(shop.fetch(1).now_or_never(), Some(Ok(Some(10))));
    }
    assert_eq!(shop.fetch(2).now_or_never(), Some(Ok(Some(20))));
}
