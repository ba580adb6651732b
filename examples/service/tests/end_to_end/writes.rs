//! Each kind of write against each kind of read, with no wait between them.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Postgres, Shop, draft, eventually};

const READS: [&str; 20] = [
    "",
    "/members/bob/may-edit",
    "/categories",
    "/aisles/aisle-1",
    "/aisles/aisle-2",
    "/aisles/kitchen",
    "/aisles/garden",
    "/products",
    "/products?category=2&max_cents=110",
    "/products?category=1&after=95",
    "/products/count",
    "/products/count?category=2",
    "/products/batch?ids=7,8,101,10001",
    "/products/named/item-7",
    "/products/named/kettle",
    "/products/7",
    "/products/9",
    "/products/10001",
    "/products/7/label",
    "/products/9/label",
];

fn writes() -> [(&'static str, &'static str, Value); 13] {
    [
        ("POST", "/products", draft(1, "kettle", 2500)),
        ("PUT", "/products/7", draft(2, "teapot", 70)),
        ("DELETE", "/products/8", Value::Null),
        ("POST", "/categories/1/discount", json!({ "percent": 50 })),
        ("POST", "/categories", json!({ "name": "garden" })),
        ("PUT", "/categories/1", json!({ "name": "kitchen" })),
        ("DELETE", "/categories/1?move_to=2", Value::Null),
        ("DELETE", "/categories/2", Value::Null),
        ("PUT", "/members/bob", json!({ "role": "editor" })),
        ("PUT", "/members/bob", json!({ "role": "viewer" })),
        ("PUT", "/members/bob", json!({ "role": "editor" })),
        ("DELETE", "", Value::Null),
        ("POST", "", json!({ "name": "reopened" })),
    ]
}

/// Returns the cached instance.
fn each_write_shows_at_once(database_url: &str) -> Shop {
    let cached = Shop::start(&[("DATABASE_URL", database_url), ("CACHE_TTL", "3600")]);
    let uncached = Shop::start(&[("DATABASE_URL", database_url), ("CACHE", "off")]);
    let read_all = |shop: &Shop| READS.map(|path| (path, shop.get(&format!("/shops/1{path}"))));

    let mut before = read_all(&cached);
    for (method, path, body) in writes() {
        let reply = cached.send(method, &format!("/shops/1{path}"), &body);
        assert!(reply.status < 300, "{method} {path}: {reply:?}");
        let after = read_all(&cached);
        for (answer, truth) in after.iter().zip(&read_all(&uncached)) {
            assert_eq!(answer, truth, "after {method} {path}");
        }
        assert_ne!(after, before, "no read shows {method} {path}");
        before = after;
    }
    cached
}

#[test]
fn on_sqlite_the_patterns_reach_every_read() {
    let directory = TempDir::new().unwrap();
    let url = format!("sqlite://{}/shop.db?mode=rwc", directory.path().display());
    assert!(each_write_shows_at_once(&url).metric("hits_total") > 0);
}

/// With a feed, the service gives its `#[cache_evict]`s a disabled cache.
#[test]
fn on_postgres_cache_transaction_alone_is_enough() {
    let postgres = Postgres::start();
    let cached = each_write_shows_at_once(&postgres.url());
    assert!(cached.metric("hits_total") > 0);
    eventually("the feed is sound", || cached.get("/problems").json() == json!([]));
}

#[test]
fn a_server_that_cannot_feed_costs_loads_and_no_wrong_answer() {
    let postgres = Postgres::with("wal_level = replica");
    let cached = each_write_shows_at_once(&postgres.url());
    assert!(cached.get("/problems").text.contains("wal_level"));
}
