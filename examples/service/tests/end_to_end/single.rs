//! One instance with the default settings: SQLite, and no Redis.

use serde_json::{Value, json};

use crate::support::Shop;

fn shop() -> Shop {
    let shop = Shop::start(&[]);
    shop.wait_for_guards();
    shop
}

#[test]
fn lookups_by_id_and_in_a_batch_share_their_rows() {
    let shop = shop();
    let product = json!({ "id": 7, "tenant": 1, "category": 1, "name": "item-7", "cents": 7 });
    assert_eq!(shop.get("/shops/1/products/7").json(), product);
    let batch = shop.get("/shops/1/products/batch?ids=9,7,123456,8").json();
    let ids: Vec<_> = batch.as_array().unwrap().iter().map(|product| &product["id"]).collect();
    assert_eq!(ids, [9, 7, 8]);
    assert_eq!(shop.price(8), Ok(8));
    assert_eq!(shop.metric("loads_total"), 2, "one id and one batch");
}

#[test]
fn an_inserted_product_passes_the_guard_at_once() {
    let shop = shop();
    assert_eq!((shop.price(10_001), shop.price("named/kettle")), (Err(404), Err(404)));
    assert_eq!(shop.metric("guard_rejections_total"), 1);
    assert_eq!(shop.insert("kettle", 2500).status, 201);
    assert_eq!((shop.price(10_001), shop.price("named/kettle")), (Ok(2500), Ok(2500)));
}

#[test]
fn a_write_leaves_other_products_categories_and_shops_cached() {
    let shop = shop();
    let others = [
        "/shops/1/products/101",
        "/shops/1/products?category=2",
        "/shops/1/aisles/aisle-2",
        "/shops/2/products/count",
        "/shops/2/products/1001/label",
    ];
    let before = others.map(|path| shop.get(path).json());
    assert_eq!(shop.insert("kettle", 2500).status, 201);
    assert_eq!(shop.delete("/shops/1/categories/1").status, 204);
    assert_eq!(shop.delete("/shops/3").status, 204);

    let loads = shop.metric("loads_total");
    assert_eq!(others.map(|path| shop.get(path).json()), before);
    assert_eq!(shop.metric("loads_total"), loads);
}

#[test]
fn a_name_follows_its_product_through_renames() {
    let shop = shop();
    assert_eq!((shop.price("named/item-1"), shop.price("named/item-2")), (Ok(1), Ok(2)));
    assert_eq!(shop.update(1, "kettle", 100).status, 200);
    assert_eq!((shop.price("named/item-1"), shop.price("named/kettle")), (Err(404), Ok(100)));
    assert_eq!(shop.update(2, "item-1", 200).status, 200);
    assert_eq!((shop.price("named/item-1"), shop.price("named/item-2")), (Ok(200), Err(404)));
}

#[test]
fn a_rejected_write_changes_nothing() {
    let shop = shop();
    assert_eq!(shop.insert("item-1", 5).status, 409);
    assert_eq!(shop.update(2, "item-1", 5).status, 409);
    assert_eq!(shop.update(123_456, "kettle", 5).status, 404);
    assert_eq!(shop.insert("", 5).status, 400);
    assert_eq!(shop.update(2, "item-2", -5).status, 422);
    assert_eq!(shop.update(1001, "of-another-shop", 5).status, 404);
    assert_eq!(shop.delete("/shops/1/categories/1?move_to=1").status, 400);
    assert_eq!(shop.delete("/shops/1/categories/1?move_to=11").status, 404);
    assert_eq!(shop.send_as("eve", "DELETE", "/shops/1", &Value::Null).status, 403);
    assert_eq!((shop.price(1), shop.price(2)), (Ok(1), Ok(2)));
}

#[test]
fn impossible_keys_and_bad_batches_run_no_query() {
    let shop = shop();
    assert_eq!((shop.price(-1), shop.price("named/a%00b")), (Err(404), Err(404)));
    assert_eq!(shop.metric("validate_rejections_total"), 2);
    for ids in ["", "1,x", &["1"; 101].join(",")] {
        assert_eq!(shop.get(&format!("/shops/1/products/batch?ids={ids}")).status, 400);
    }
    assert_eq!(shop.metric("loads_total"), 0);
}

#[test]
fn a_denied_tenant_gets_hits_but_starts_no_load() {
    let shop = shop();
    assert_eq!(shop.price(1), Ok(1));
    assert_eq!(shop.send("PUT", "/denied/1", &Value::Null).status, 204);
    assert_eq!((shop.price(1), shop.price(2)), (Ok(1), Err(403)));
    assert_eq!(shop.get("/shops/1/products/batch?ids=1,2").status, 403);
    assert_eq!(shop.get("/shops/2/products/1001").status, 200);
    assert_eq!(shop.delete("/denied/1").status, 204);
    assert_eq!(shop.price(2), Ok(2));
}

#[test]
fn a_bad_setting_is_named_and_its_password_is_not() {
    for (variable, value) in [
        ("LISTEN", "3000"),
        ("CACHE", "yes"),
        ("CACHE_TTL", "0"),
        ("GUARD_PERIOD", "1m"),
        ("DATABASE_URL", "nosql://shop:hunter2@127.0.0.1"),
        ("REDIS_URL", "nosql://shop:hunter2@127.0.0.1"),
    ] {
        let log = Shop::try_start(&[(variable, value)]).err().expect(variable);
        assert!(log.contains(variable) && !log.contains("hunter2"), "{log}");
    }
}
