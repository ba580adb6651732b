//! One write of each kind, each to a sample shop that has no other.
//!
//! On busy rows some write always comes along to explain a difference to the audit. Here none does.

use serde_json::{Value, json};

use crate::support::{Shop, draft};

pub fn write_once_to_each_shop(shop: &Shop) {
    for tenant in 1..=9 {
        let (category, product) = (tenant * 10, tenant * 1000);
        let reads = [
            String::new(),
            "/members/bob/may-edit".into(),
            "/categories".into(),
            format!("/aisles/aisle-{category}"),
            format!("/aisles/aisle-{}", category - 1),
            format!("/products?category={category}"),
            "/products/count".into(),
            format!("/products/count?category={category}"),
            format!("/products/named/item-{product}"),
            "/products/named/new".into(),
            format!("/products/{product}/label"),
            format!("/products/{product}"),
        ];
        let read_all =
            || reads.iter().for_each(|it| drop(shop.get(&format!("/shops/{tenant}{it}"))));
        let (method, path, body) = match tenant {
            1 => ("PUT", format!("/categories/{category}"), json!({ "name": "new" })),
            2 => ("DELETE", format!("/categories/{category}"), Value::Null),
            3 => {
                ("DELETE", format!("/categories/{category}?move_to={}", category - 1), Value::Null)
            }
            4 => ("POST", format!("/categories/{category}/discount"), json!({ "percent": 20 })),
            5 => ("POST", "/products".into(), draft(category, "new", 1)),
            6 => ("PUT", format!("/products/{product}"), draft(category - 1, "new", 1)),
            7 => ("DELETE", format!("/products/{product}"), Value::Null),
            8 => ("PUT", "/members/bob".into(), json!({ "role": "editor" })),
            _ => ("DELETE", String::new(), Value::Null),
        };
        read_all();
        let reply = shop.send(method, &format!("/shops/{tenant}{path}"), &body);
        assert!(reply.status < 300, "{method} {path}: {reply:?}");
        read_all();
    }
}
