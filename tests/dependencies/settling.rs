//! Commits that become visible after the cache has heard of them.

use std::collections::BTreeSet;
use std::time::Duration;

use cacheable_runtime::{Cache, cache_evict, rows};

use crate::blog::{Blog, Post};
use crate::shop::Shop;
use crate::support::{Task, now};

#[test]
fn what_a_lagging_replica_gave_is_gone_once_the_write_has_settled() {
    let writes: [fn(&Blog); 6] = [
        |blog| drop(blog.cache.invalidate(rows!(Post { id: 1 }))),
        |blog| drop(blog.get_cache().invalidate(1)),
        |blog| drop(blog.get_cache().invalidate_on_drop(1)),
        |blog| drop(blog.get_cache().clear()),
        |blog| drop(blog.cache.clear_tenant(1)),
        |blog| drop(blog.cache.clear()),
    ];
    for write in writes {
        let blog = Blog::new();
        write(&blog);
        assert_eq!(blog.slug(1).unwrap(), "a");
        blog.pass(300);
        blog.rename_unannounced(1, "z");
        blog.pass(1_699);
        assert_eq!(blog.slug(1).unwrap(), "a");
        blog.pass(2_001);
        assert_eq!(blog.slug(1).unwrap(), "z");
        blog.pass(290_000);
        assert_eq!(blog.queries_in(|| blog.get(1)), 0);
    }
}

#[test]
fn so_is_what_was_built_on_it_or_says_nothing() {
    let (shop, blog) = (Shop::new(), Blog::new());
    shop.price_cache().invalidate(1);
    blog.cache.invalidate(rows!(Post { id: 9 }));
    assert_eq!((shop.page(1), blog.silent(1).is_some()), (1, true));
    shop.commit(5);
    shop.pass(4_000);
    blog.pass(4_000);
    assert_eq!((shop.page(1), blog.silent_cache().peek(1)), (5, None));
}

#[test]
fn other_rows_later_loads_puts_and_preloads_keep_their_lives() {
    let blog = Blog::new();
    let handle = blog.get_cache();
    blog.cache.invalidate(rows!(for id in [1, 3, 4] {
        Post { id }
    }));
    blog.get(2);
    handle.put(3, None);
    handle.preload().add(4, None);
    blog.pass(2_000);
    blog.get(1);
    blog.pass(20_000);
    assert!((1..=4).all(|id| handle.peek(id).is_some()));
}

#[test]
fn the_reloads_after_one_write_are_spread_out() {
    let blog = Blog::new();
    blog.cache.invalidate(rows!(Post {}));
    blog.get_many(&Vec::from_iter(10..500));
    let left = |_| (blog.pass(200), blog.get_cache().stats().null_entries).1;
    assert!((0..20).map(left).collect::<BTreeSet<_>>().len() > 8);
}

#[test]
fn settle_can_be_set_and_turned_off() {
    for (settle, is_kept) in [(0, true), (30, false)] {
        let shop = Shop::new();
        let cache = Cache::builder().clock(shop.clock.clone()).settle(Duration::from_secs(settle));
        let shop = shop.with_cache(cache.build());
        shop.set_price(1, 5);
        shop.page(1);
        shop.pass(25_000);
        assert!(shop.page_cache().peek(1).is_some());
        shop.pass(35_000);
        assert_eq!(shop.page_cache().peek(1).is_some(), is_kept);
    }
}

#[test]
fn a_write_settles_even_if_too_many_follow_it_to_be_kept() {
    let shop = Shop::new();
    (0..20_000).for_each(|id| drop(shop.price_cache().invalidate(id)));
    shop.price(1).unwrap();
    shop.commit(5);
    shop.pass(4_000);
    assert_eq!(shop.price(1), Ok(Some(5)));
}

#[test]
fn a_wide_write_in_doubt_is_seen_about_as_soon_again_as_it_commits() {
    for commits_after in [0, 50, 700, 3_000, 9_900] {
        let blog = Blog::new();
        blog.gate.close();
        drop(Task::start(blog.archive(0)));
        let read_for = |millis| (0..millis / 10).for_each(|_| _ = (blog.get(1), blog.pass(10)));
        read_for(commits_after);
        blog.get(1);
        blog.rename_unannounced(1, "z");
        read_for(commits_after.min(10_000 - commits_after));
        assert_eq!(blog.slug(1).unwrap(), "z");
        assert!(blog.queries.count() < 20);
    }
}

impl Shop {
    #[cache_evict(self.price(id))]
    async fn set_price_slowly(&self, id: u64) {
        self.gate.pass().await;
    }

    #[cache_evict(|ids| for id in ids { self.price(*id) })]
    async fn discount(&self) -> Vec<u64> {
        self.commit(5);
        self.gate.pass().await;
        vec![1, 2]
    }
}

#[test]
fn an_exact_key_in_doubt_is_not_stored_and_nor_is_what_is_built_on_it() {
    let shop = Shop::new();
    shop.gate.close();
    drop(Task::start(shop.set_price_slowly(1)));
    shop.pass(9_000);
    assert_eq!((shop.page(1), shop.page(2)), (1, 1));
    assert_eq!((shop.page_cache().peek(1), shop.page_cache().peek(2)), (None, Some(1)));
}

#[test]
fn a_for_target_covers_the_calls_of_a_bulk_update_even_if_it_is_cancelled() {
    let shop = Shop::new();
    let pages = || [1, 2, 3].map(|id| shop.page(id));
    pages();
    now(shop.discount());
    assert_eq!(pages(), [5, 5, 1]);

    let shop = Shop::new();
    shop.page(1);
    shop.gate.close();
    drop(Task::start(shop.discount()));
    assert_eq!(shop.page(1), 5);
}
