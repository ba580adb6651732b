//! Two instances over one PostgreSQL and one Redis.

use std::thread;

use crate::support::{
    Postgres, RedisServer, Shop, counting_postgres, draft, eventually, product_queries,
};

struct Fleet {
    a: Shop,
    b: Shop,
    postgres: Postgres,
    redis: RedisServer,
}

/// Nothing expires during a test, so only an invalidation can change an answer.
const LONG_TTL: &str = "3600";

fn fleet(ttl: &str) -> Fleet {
    let (postgres, redis) = (counting_postgres(), RedisServer::start());
    // On a busy machine, the default timeout could take a slow Redis for a dead one.
    let urls = (postgres.url(), format!("{}?timeout_ms=5000", redis.url()));
    let start = || {
        let shop = Shop::start(&[
            ("DATABASE_URL", &urls.0),
            ("REDIS_URL", &urls.1),
            ("CACHE_TTL", ttl),
            ("GUARD_PERIOD", "1"),
        ]);
        shop.wait_for_guards();
        shop
    };
    Fleet { a: start(), b: start(), postgres, redis }
}

#[test]
fn an_update_on_one_instance_is_seen_on_the_other() {
    let Fleet { a, b, .. } = &fleet(LONG_TTL);
    assert_eq!((a.price(7), b.price("named/item-7")), (Ok(7), Ok(7)));
    for cents in 100..120 {
        let (writer, reader) = if cents % 2 == 0 { (a, b) } else { (b, a) };
        assert_eq!(writer.update(7, "kettle", cents).status, 200);
        assert_eq!(writer.price(7), Ok(cents));
        eventually("the other instance has the new price", || reader.price(7) == Ok(cents));
    }
    assert_eq!((b.price("named/item-7"), b.price("named/kettle")), (Err(404), Ok(119)));
}

#[test]
fn a_write_from_psql_reaches_both() {
    let Fleet { a, b, postgres, .. } = &fleet(LONG_TTL);
    let aisle = |shop: &Shop| shop.get("/shops/1/aisles/aisle-1").json();
    assert_eq!((&aisle(a)["total"], &aisle(b)["total"]), (&100.into(), &100.into()));
    postgres.run("DELETE FROM shop_products WHERE cents <= 30");
    for shop in [a, b] {
        eventually("the feed tells of it", || aisle(shop)["total"] == 70);
        assert_eq!(aisle(shop)["products"][0]["id"], 31);
    }
}

#[test]
fn an_insert_on_one_instance_passes_the_guard_of_the_other() {
    let Fleet { a, b, .. } = &fleet(LONG_TTL);
    eventually("the guard answers", || {
        assert_eq!(b.price(10_001), Err(404));
        b.metric("guard_rejections_total") > 0
    });
    assert_eq!(a.insert("kettle", 2500).json()["id"], 10_001);
    eventually("the other instance finds it", || b.price(10_001) == Ok(2500));
}

#[test]
fn a_client_that_hangs_up_during_its_commit_leaves_no_old_row_cached() {
    let Fleet { a, b, postgres, .. } = &fleet(LONG_TTL);
    postgres.run(
        "CREATE TABLE gate AS SELECT false AS is_open;
         CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             WHILE NOT (SELECT is_open FROM gate) LOOP PERFORM pg_sleep(0.01); END LOOP;
             RETURN NULL;
         END $$;
         CREATE CONSTRAINT TRIGGER slow_commit AFTER UPDATE ON shop_products
             INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION wait_at_gate()",
    );
    assert_eq!((a.price(7), b.price(7)), (Ok(7), Ok(7)));

    let client = a.begin("PUT", "/shops/1/products/7", &draft(1, "item-7", 100));
    eventually("the commit is under way", || {
        postgres.run("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
    });
    drop(client);
    assert_eq!((a.price(7), b.price(7)), (Ok(7), Ok(7)));

    postgres.run("UPDATE gate SET is_open = true");
    eventually("both have the new row", || (a.price(7), b.price(7)) == (Ok(100), Ok(100)));
}

#[test]
fn postgres_sees_one_query_for_each_row_and_none_for_absent_ids() {
    let Fleet { a, b, postgres, .. } = &fleet(LONG_TTL);
    // Starting a feed is a write, so rows are loaded again while that settles. Each try has new ones.
    let mut firsts = (1..=1000).step_by(10);
    eventually("ten rows cost ten queries", || {
        let (first, before) = (firsts.next().expect("an unread row"), product_queries(postgres));
        thread::scope(|scope| {
            for shop in [a, b].repeat(4) {
                scope.spawn(|| {
                    for id in first..first + 10 {
                        assert_eq!(
                            (shop.price(id), shop.price(id + 1_000_000)),
                            (Ok(id), Err(404))
                        );
                    }
                });
            }
        });
        product_queries(postgres) - before == 10
    });
}

#[test]
fn both_answer_without_redis_and_catch_up_when_it_returns() {
    let Fleet { a, b, redis, .. } = &mut fleet(LONG_TTL);
    assert_eq!((a.price(1), b.price(1)), (Ok(1), Ok(1)));

    redis.kill();
    for shop in [&a, &b] {
        assert_eq!((shop.price(1), shop.price(2)), (Ok(1), Ok(2)));
        assert_eq!(shop.price(1_000_000), Err(404));
    }
    assert_eq!(a.update(1, "item-1", 100).status, 200);
    assert_eq!(a.price(1), Ok(100));
    assert_eq!(a.insert("kettle", 2500).status, 201);
    eventually("the cut-off guard lets the new row through", || b.price(10_001) == Ok(2500));

    redis.restart();
    eventually("the write reaches the other instance", || b.price(1) == Ok(100));
    assert_eq!(b.update(1, "item-1", 200).status, 200);
    eventually("writes flow again", || a.price(1) == Ok(200));
}

#[test]
fn both_answer_from_stale_rows_without_postgres_and_recover_when_it_returns() {
    let Fleet { a, b, postgres, .. } = &mut fleet("1");
    assert_eq!((a.price(1), b.price(1)), (Ok(1), Ok(1)));

    postgres.stop();
    thread::scope(|scope| {
        for shop in [&a, &b] {
            scope.spawn(|| {
                eventually("the expired row stands in", || {
                    assert_eq!(shop.price(1), Ok(1));
                    shop.metric("stale_hits_total") > 0
                });
                eventually("the breaker opens", || {
                    assert_eq!(shop.price(2), Err(503), "an outage is not an absence");
                    shop.metric("breaker_refusals_total") > 0
                });
                assert_eq!(shop.price(1), Ok(1));
                assert_eq!(shop.update(1, "item-1", 100).status, 503);
            });
        }
    });

    postgres.restart();
    postgres.run("UPDATE shop_products SET cents = 100 WHERE id = 1");
    for shop in [a, b] {
        eventually("loads work again", || (shop.price(1), shop.price(2)) == (Ok(100), Ok(2)));
    }
}
