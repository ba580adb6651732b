//! `put`, preloads and guards on a method that makes cached calls, for which no body runs.

use std::time::Duration;

use cacheable_runtime::{Cache, Guard, cacheable};

use crate::blog::Post;
use crate::shop::Shop;

const HOUR: Duration = Duration::from_secs(3600);

impl Shop {
    fn cents(&self, id: u64) -> u64 {
        self.price(id).unwrap().unwrap()
    }

    #[cacheable]
    fn by_helper(&self, id: u64) -> u64 {
        self.cents(id)
    }

    #[cacheable]
    fn flat(&self, _id: u64) -> u64 {
        self.select().unwrap()
    }

    /// Those up to the price exist.
    #[cacheable]
    fn stock(&self, id: u64) -> Option<u64> {
        (id <= self.select().unwrap()).then_some(id)
    }

    #[cacheable]
    fn label(&self, id: u64) -> Option<String> {
        self.pages.record();
        Some(self.stock(id)?.to_string())
    }

    #[cacheable]
    fn checked(&self, id: u64) -> Option<u64> {
        (id > 0).then(|| self.stock(id))?
    }

    #[cacheable]
    fn hidden(&self, id: u64) -> Option<u64> {
        Some(id).and_then(|id| Self::stock_of(self, id))
    }

    fn stock_of(&self, id: u64) -> Option<u64> {
        self.stock(id)
    }

    #[cacheable]
    fn above_hidden(&self, id: u64) -> Option<u64> {
        self.hidden(id)
    }

    /// Calls the namesake of a cached method.
    #[cacheable]
    fn namesake(&self, id: u64) -> Option<u64> {
        self.queries.record();
        self.price_ttl.stock(id)
    }

    /// Finds its row by itself.
    #[cacheable(reads(Post { id: id as i64 }))]
    fn offer(&self, id: u64) -> Option<u64> {
        self.pages.record();
        (id == 1).then(|| self.price(id).unwrap())?
    }
}

trait Uncached {
    fn stock(&self, id: u64) -> Option<u64> {
        (id < 3).then_some(id)
    }
}

impl Uncached for Duration {}

struct Till {
    cache: Cache,
    shop: Shop,
}

impl Till {
    #[cacheable]
    fn total(&self, id: u64) -> u64 {
        self.shop.price(id).unwrap().unwrap()
    }
}

const GIVINGS: [fn(&Shop); 2] =
    [|shop| drop(shop.page_cache().put(1, 1)), |shop| shop.page_cache().preload().add(1, 1)];

#[test]
fn a_write_to_an_inner_call_reaches_a_given_value_whatever_has_run_before() {
    let befores: [fn(&Shop); 3] = [|_| {}, |shop| drop(shop.price(2)), |shop| _ = shop.page(2)];
    for (give, before) in GIVINGS.into_iter().flat_map(|give| befores.map(|it| (give, it))) {
        let shop = Shop::new();
        before(&shop);
        give(&shop);
        assert_eq!(shop.page_cache().peek(1), Some(1));
        shop.set_price(1, 5);
        assert_eq!(shop.page(1), 5);
    }
}

#[test]
fn so_does_one_to_a_call_on_a_field() {
    let shop = Shop::new();
    let till = Till { cache: shop.cache.clone(), shop };
    till.total_cache().put(1, 1);
    till.shop.set_price(1, 5);
    assert_eq!(till.total(1), 5);
}

#[test]
fn a_write_that_overtakes_a_preload_keeps_its_value_out() {
    let shop = Shop::new();
    shop.price(2).unwrap();
    let mut preload = shop.page_cache().preload();
    shop.set_price(1, 5);
    preload.add(1, 1);
    assert_eq!((preload.finish(), shop.page(1)), (0, 5));
}

#[test]
fn a_call_that_the_body_does_not_show_counts_from_the_first_load() {
    let shop = Shop::new();
    shop.by_helper_cache().put(1, 1);
    shop.by_helper(2);
    shop.by_helper_cache().put(3, 1);
    shop.set_price(1, 5);
    assert_eq!((shop.by_helper(1), shop.by_helper_cache().peek(3)), (5, None));
}

#[test]
fn a_method_that_is_built_on_another_cache_keeps_no_given_value() {
    let till = Till { cache: Cache::new(), shop: Shop::new() };
    till.total_cache().put(1, 1);
    till.total(2);
    till.total_cache().put(3, 1);
    till.shop.set_price(1, 5);
    till.shop.set_price(3, 5);
    assert_eq!([1, 3].map(|id| till.total(id)), [5, 5]);
}

#[test]
fn a_method_without_cached_calls_keeps_its_given_values() {
    let shop = Shop::new();
    shop.flat_cache().put(1, 7);
    shop.flat_cache().preload().add(2, 7);
    GIVINGS.iter().for_each(|give| give(&shop));
    shop.set_price(1, 5);
    assert_eq!([1, 2].map(|id| shop.flat(id)), [7, 7]);
}

#[test]
fn a_guard_hides_no_row_that_an_inner_call_has_gained() {
    let befores: [fn(&Shop); 3] = [|_| {}, |shop| _ = shop.label(1), |shop| _ = shop.label(9)];
    for before in befores {
        let shop = Shop::new();
        before(&shop);
        shop.label_cache().load_guard(Guard::bitmap(HOUR)).finish().unwrap();
        let loads = shop.pages.count();
        assert_eq!((shop.label(2), shop.pages.count()), (None, loads));
        shop.commit(3);
        (2..=3).for_each(|id| drop(shop.stock_cache().invalidate(id)));
        assert_eq!(
            [shop.label(4), shop.label(2), shop.label(3)].map(|it| it.is_some()),
            [false, true, true]
        );
    }
}

#[test]
fn a_guard_stays_closed_once_a_null_has_needed_no_inner_call() {
    let shop = Shop::new();
    let mut guard = shop.offer_cache().load_guard(Guard::bitmap(HOUR));
    guard.add(1);
    guard.finish().unwrap();
    assert_eq!(shop.offer(1), Some(1));
    shop.set_price(1, 5);
    (2..100).for_each(|id| assert_eq!(shop.offer(id), None));
    assert_eq!(shop.pages.count(), 2);
}

#[test]
fn a_null_that_came_early_does_not_vouch_for_the_others() {
    let shop = Shop::new();
    shop.checked_cache().load_guard(Guard::bitmap(HOUR)).finish().unwrap();
    shop.commit(2);
    shop.stock_cache().invalidate(2);
    assert_eq!([shop.checked(0), shop.checked(2)], [None, Some(2)]);
    assert_eq!(shop.checked_cache().stats().guards, 0);
}

#[test]
fn an_inner_write_just_before_the_scan_settles() {
    let shop = Shop::new();
    shop.stock_cache().invalidate(2);
    shop.label_cache().load_guard(Guard::bitmap(HOUR)).finish().unwrap();
    shop.commit(2);
    shop.pass(5_000);
    assert!(shop.label(2).is_some());
}

#[test]
fn what_was_built_on_a_given_answer_goes_once_the_method_is_known_to_nest() {
    let shop = Shop::new();
    let mut guard = shop.hidden_cache().load_guard(Guard::bitmap(HOUR));
    [1, 3].into_iter().for_each(|id| guard.add(id));
    guard.finish().unwrap();
    shop.hidden_cache().put(3, None);
    assert_eq!([2, 3, 1].map(|id| shop.above_hidden(id)), [None, None, Some(1)]);
    shop.commit(3);
    (2..=3).for_each(|id| drop(shop.stock_cache().invalidate(id)));
    assert_eq!([2, 3].map(|id| shop.above_hidden(id)), [Some(2), Some(3)]);
}

#[test]
fn one_load_shows_that_a_call_on_a_field_is_not_a_cached_one() {
    let (shop, handle) = (Shop::new(), Shop::namesake_cache);
    handle(&shop).load_guard(Guard::bitmap(HOUR)).finish().unwrap();
    shop.stock_cache().invalidate(1);
    (10..99).for_each(|id| assert_eq!(shop.namesake(id), None));
    (1..=2).for_each(|id| drop(handle(&shop).put(id, Some(7))));
    assert_eq!(([1, 2].map(|id| shop.namesake(id)), shop.queries.count()), ([Some(7); 2], 1));
}
