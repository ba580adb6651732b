//! `Cache::method`.

use std::time::Duration;

use cacheable_runtime::{Cache, Guard, cache_transaction, cacheable};

use crate::shop::Shop;
use crate::support::{Task, now};

fn shop() -> Shop {
    Shop::with(Cache::builder())
}

impl Shop {
    #[cacheable]
    fn widened<T: From<u64> + Clone + Send + Sync + 'static>(&self, id: u64) -> Option<T> {
        self.select(id).map(T::from)
    }

    #[cache_transaction]
    async fn disable_slowly(&self) {
        self.cache.method("Shop::price").disable();
        self.gate.pass().await;
    }
}

#[test]
fn a_disabled_method_runs_its_body_and_others_go_on() {
    let (shop, name) = (shop(), "Shop::price");
    shop.price(1);
    shop.plain(1);
    shop.update(1, 11);
    shop.cache.method(name).disable();
    assert!(shop.cache.method(name).is_disabled());
    assert_eq!((shop.price(1), shop.price(1), shop.plain(1)), (Some(11), Some(11), Some(10)));
    assert_eq!((shop.stats("price").bypassed, shop.stats("price").entries), (2, 0));
    shop.cache.method(name).enable();
    assert_eq!((shop.price(1), shop.price(1)), (Some(11), Some(11)));
    assert_eq!(shop.stats("price").hits, 1);
    shop.cache.method(name).enable();
    assert_eq!(shop.stats("price").entries, 1, "a second `enable` does nothing");
}

#[test]
fn nothing_gets_into_a_disabled_method() {
    let shop = shop();
    shop.cache.method("Shop::plain").disable();
    shop.plain_cache().put(1, Some(0));
    let mut preload = shop.plain_cache().preload();
    preload.add(2, Some(0));
    preload.finish();
    let guard = Guard::bitmap(Duration::from_secs(600));
    shop.plain_cache().load_guard(guard).finish().unwrap();
    assert_eq!([1, 2, 3].map(|id| shop.plain(id)), [10, 20, 30].map(Some));
}

#[test]
fn a_load_from_before_is_neither_stored_nor_shared() {
    let shop = shop();
    shop.gate.close();
    let early = Task::start(shop.fetch(1));
    shop.cache.method("Shop::fetch").disable();
    shop.update(1, 11);
    shop.cache.method("Shop::fetch").enable();
    let late = Task::start(shop.fetch(1));
    shop.gate.open();
    assert_eq!((late.finish(), early.finish()), (Ok(Some(11)), Ok(Some(10))));
    assert_eq!(now(shop.fetch_many(&[1])), Ok([(1, 11)].into()));
}

#[test]
fn outer_entries_go_too() {
    let shop = shop();
    shop.doubled(1);
    shop.cache.method("Shop::price").disable();
    for price in [11, 12] {
        shop.update(1, price);
        assert_eq!(shop.doubled(1), Some(2 * price));
    }
}

#[test]
fn disabling_does_not_wait_for_a_transaction() {
    let shop = shop();
    shop.price(1);
    shop.update(1, 11);
    shop.gate.close();
    let _open = Task::start(shop.disable_slowly());
    assert_eq!(shop.price(1), Some(11));
}

#[test]
fn a_name_stands_for_every_instantiation_called_or_not() {
    let shop = shop();
    let method = shop.cache.method("Shop::widened");
    assert_eq!((method.is_known(), method.stats()), (false, None));
    shop.widened::<u64>(1);
    shop.widened::<u128>(1);
    assert_eq!((method.is_known(), shop.stats("widened").entries), (true, 2));
    method.clear();
    assert_eq!(shop.stats("widened").entries, 0);
    method.disable();
    shop.widened::<u64>(1);
    shop.widened::<i128>(1);
    assert_eq!((shop.stats("widened").entries, shop.stats("widened").bypassed), (0, 2));
    method.enable();
    shop.widened::<u64>(1);
    shop.widened::<i128>(1);
    assert_eq!(shop.stats("widened").entries, 2);
}

#[test]
fn enabling_a_method_leaves_a_disabled_cache_disabled() {
    let mut shop = shop();
    shop.cache = Cache::disabled();
    shop.plain(1);
    shop.cache.method("Shop::plain").disable();
    shop.cache.method("Shop::plain").enable();
    shop.plain(1);
    shop.plain(1);
    assert_eq!(shop.queries.count(), 3);
}
