//! `#[cache_transaction]`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cacheable_runtime::{cache_evict, cache_transaction, cacheable, rows};

use crate::blog::{Blog, Post};
use crate::shop::Shop;
use crate::support::{Down, Task, now};

#[cache_transaction]
fn in_transaction<T>(body: impl FnOnce() -> T) -> T {
    body()
}

#[cache_transaction]
async fn in_async_transaction<T>(body: impl Future<Output = T>) -> T {
    body.await
}

#[test]
fn it_reads_its_own_writes_and_stores_nothing_that_it_rolls_back() {
    let blog = Blog::new();
    blog.get(1);
    in_transaction(|| {
        blog.execute("BEGIN", []).unwrap();
        blog.rename_unannounced(1, "z");
        assert_eq!(
            (blog.slug(1).unwrap(), blog.get_many(&[1])[&1].slug.as_str()),
            ("z".into(), "z")
        );
        assert_eq!((now(blog.view("z")), blog.get_cache().peek(1)), (Some((1, 2)), None));
        blog.execute("ROLLBACK", []).unwrap();
    });
    assert_eq!((blog.slug(1).as_deref(), now(blog.view("z"))), (Some("a"), None));
    assert_eq!(blog.get_cache().stats().bypassed, 2);
}

#[test]
fn every_kind_of_write_is_made_when_it_ends() {
    let writes: [fn(&Blog); 8] = [
        |blog| blog.rename(1, "a"),
        |blog| blog.cache.invalidate(rows!(Post { id: 1 })).wait().unwrap(),
        |blog| drop(blog.get_cache().invalidate(1)),
        |blog| drop(blog.get_cache().invalidate_on_drop(1)),
        |blog| drop(blog.get_cache().put(1, None)),
        |blog| blog.get_cache().preload().add(1, None),
        |blog| drop(blog.cache.clear_tenant(1)),
        |blog| drop(blog.cache.clear()),
    ];
    for write in writes {
        let blog = Blog::new();
        blog.get(1);
        blog.gate.close();
        let transaction = Task::start(in_async_transaction(async {
            in_transaction(|| write(&blog));
            blog.gate.pass().await;
            blog.rename_unannounced(1, "z");
        }));
        assert_eq!(blog.queries_in(|| assert_eq!(blog.slug(1).unwrap(), "a")), 0);
        blog.gate.open();
        transaction.finish();
        assert_eq!(blog.slug(1).unwrap(), "z");
    }
}

#[test]
fn cancelled_in_its_commit_it_leaves_its_writes_in_doubt() {
    let shop = Shop::new();
    shop.page(1);
    shop.gate.close();
    drop(Task::start(in_async_transaction(async {
        let _invalidation = shop.price_cache().invalidate_on_drop(1);
        shop.gate.pass().await;
    })));
    shop.pass(5_000);
    assert_eq!(shop.page(1), 1);
    shop.commit(5);
    assert_eq!(shop.page(1), 5);
}

#[test]
fn so_it_does_after_a_panic_and_the_thread_is_outside_it_again() {
    let shop = Shop::new();
    let panicking = || {
        in_transaction(|| {
            shop.set_price(1, 1);
            std::panic::resume_unwind(Box::new(()))
        })
    };
    assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
    assert_eq!((shop.page(1), shop.page(2)), (1, 1));
    assert_eq!((shop.page_cache().peek(1), shop.page_cache().peek(2)), (None, Some(1)));
}

impl Shop {
    #[cache_transaction]
    #[cache_evict(self.price(id))]
    async fn fail_after_commit(&self, id: u64) -> Result<(), Down> {
        self.commit(5);
        Err(Down)
    }

    #[cacheable]
    fn audited(&self) -> u64 {
        in_transaction(|| self.page(1))
    }
}

#[test]
fn an_error_makes_the_writes_too() {
    let shop = Shop::new();
    shop.page(1);
    assert_eq!((now(shop.fail_after_commit(1)), shop.page(1)), (Err(Down), 5));
}

#[test]
fn a_body_that_reads_inside_a_transaction_of_its_own_is_not_stored() {
    let shop = Shop::new();
    assert_eq!((shop.audited(), shop.audited_cache().peek(())), (1, None));
}

impl Shop {
    #[cacheable]
    #[cache_transaction]
    fn snapshot(&self) -> Result<u64, Down> {
        self.select()
    }
}

#[test]
fn on_a_cached_read_it_encloses_only_the_body() {
    let shop = Shop::new();
    assert_eq!((shop.snapshot(), shop.snapshot(), shop.queries.count()), (Ok(1), Ok(1), 1));
}
