//! What a cached call costs in memory.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use allocation_counter::measure;
use cacheable_runtime::{Cache, cacheable};

struct Shop {
    cache: Cache,
    tenant: String,
}

async fn large_query() -> Option<u8> {
    let buffer = [1; 4_096];
    std::future::ready(()).await;
    Some(black_box(&buffer)[0])
}

impl Shop {
    fn new() -> Self {
        Self { cache: Cache::new(), tenant: "acme".into() }
    }

    #[cacheable(null_ttl = "5m", jitter = "5s")]
    fn by_id(&self, id: u64) -> Option<u64> {
        id.checked_sub(1)
    }

    #[cacheable(key(tenant: &str = &self.tenant))]
    fn borrowed(&self, name: &str, ids: &[u64], tag: Option<&str>) -> Option<usize> {
        Some(name.len() + ids.len() + tag.map_or(0, str::len))
    }

    #[cacheable]
    async fn large(&self, _name: &str) -> Option<u8> {
        large_query().await
    }
}

#[track_caller]
fn assert_hits_allocate_nothing<R>(call: impl Fn(&Shop) -> R) {
    let shop = Shop::new();
    assert!(measure(|| drop(call(&shop))).count_total > 0, "the first call sets the method up");
    assert_eq!(measure(|| (0..1_000).for_each(|_| drop(call(&shop)))).count_total, 0);
}

#[test]
fn a_hit_allocates_nothing() {
    assert_hits_allocate_nothing(|shop| shop.by_id(1));
    assert_hits_allocate_nothing(|shop| shop.by_id(0));
}

#[test]
fn a_hit_makes_no_borrowed_key_owned() {
    assert_hits_allocate_nothing(|shop| shop.borrowed("ada", &[1, 2], Some("new")));
}

#[test]
fn an_async_hit_allocates_nothing_and_is_ready_at_once() {
    assert_hits_allocate_nothing(|shop| {
        let answer = pin!(shop.large("ada")).poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!(answer, Poll::Ready(Some(1)));
    });
}

#[test]
fn a_cached_future_is_no_larger_than_its_body() {
    assert!(size_of_val(&Shop::new().large("ada")) <= size_of_val(&large_query()));
}
