//! Random reads and writes of one small shop, whose few names keep colliding.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Reply, draft};

/// One write, as a request and as the SQL that an operator would type.
#[derive(Debug)]
pub struct Write {
    pub method: &'static str,
    pub path: String,
    pub body: Value,
    pub sql: String,
}

pub struct Traffic {
    pub rng: Rng,
    pub tenant: i64,
    is_open: bool,
    categories: Vec<i64>,
    products: Vec<i64>,
    highest_product: i64,
}

impl Traffic {
    pub fn new(tenant: i64, rng: Rng) -> Self {
        let (categories, products) = (Vec::new(), Vec::new());
        Self { rng, tenant, is_open: false, categories, products, highest_product: 10_000 }
    }

    /// Finds out which rows there are, so that most requests are about real ones.
    pub fn survey(&mut self, get: impl Fn(&str) -> Reply) {
        let get = |path: &str| get(&format!("/shops/{}{path}", self.tenant));
        let ids = |path| {
            let rows = get(path).json();
            rows.as_array().unwrap().iter().map(|row| row["id"].as_i64().unwrap()).collect()
        };
        self.is_open = get("").status == 200;
        (self.categories, self.products) = (ids("/categories"), ids("/products"));
        self.highest_product = self.products.iter().copied().fold(self.highest_product, i64::max);
    }

    pub fn read(&mut self) -> String {
        let (category, product, name) = (self.category(), self.product(), self.name());
        let path = match self.rng.u8(..14) {
            0 => String::new(),
            1 => "/members/bob/may-edit".into(),
            2 => "/categories".into(),
            3 | 4 => format!("/aisles/{name}"),
            5 => format!("/products?max_cents={}", self.rng.u32(1..4) * 300),
            6 => format!("/products?category={category}"),
            7 => "/products/count".into(),
            8 => format!("/products/count?category={category}"),
            9 => format!("/products/batch?ids={product},{},{}", self.product(), self.product()),
            10 => format!("/products/named/{name}"),
            11 => format!("/products/{product}/label"),
            _ => format!("/products/{product}"),
        };
        format!("/shops/{}{path}", self.tenant)
    }

    pub fn write(&mut self) -> Write {
        let (tenant, category, other) = (self.tenant, self.category(), self.category());
        let (product, name, cents) = (self.product(), self.name(), self.rng.i64(0..1000));
        let role = ["editor", "viewer"][self.rng.usize(..2)];
        let the_category = format!("WHERE tenant = {tenant} AND id = {category}");
        let the_product = format!("WHERE tenant = {tenant} AND id = {product}");
        let its_products = format!("WHERE tenant = {tenant} AND category = {category}");
        let roll = if self.categories.is_empty() { 0 } else { self.rng.u8(..50) };
        let (method, path, body, sql) = match roll {
            _ if !self.is_open => (
                "POST",
                String::new(),
                json!({ "name": name }),
                format!(
                    "INSERT INTO shop_tenants VALUES ({tenant}, '{name}');
                     INSERT INTO shop_members VALUES ({tenant}, 'ada', 'editor')"
                ),
            ),
            0..6 => (
                "POST",
                "/categories".into(),
                json!({ "name": name }),
                format!("INSERT INTO shop_categories (tenant, name) VALUES ({tenant}, '{name}')"),
            ),
            6..10 => (
                "PUT",
                format!("/categories/{category}"),
                json!({ "name": name }),
                format!("UPDATE shop_categories SET name = '{name}' {the_category}"),
            ),
            10 => (
                "DELETE",
                format!("/categories/{category}"),
                Value::Null,
                format!("DELETE FROM shop_categories {the_category}"),
            ),
            11..14 => (
                "DELETE",
                format!("/categories/{category}?move_to={other}"),
                Value::Null,
                format!("UPDATE shop_products SET category = {other} {its_products}"),
            ),
            14..19 => (
                "POST",
                format!("/categories/{category}/discount"),
                json!({ "percent": 20 }),
                format!("UPDATE shop_products SET cents = cents + 1 {its_products}"),
            ),
            19..32 => (
                "POST",
                "/products".into(),
                draft(category, name, cents),
                format!(
                    "INSERT INTO shop_products (tenant, category, name, cents)
                     VALUES ({tenant}, {category}, '{name}', {cents})"
                ),
            ),
            32..43 => (
                "PUT",
                format!("/products/{product}"),
                draft(category, name, cents),
                format!(
                    "UPDATE shop_products
                     SET category = {category}, name = '{name}', cents = {cents} {the_product}"
                ),
            ),
            43..46 => (
                "DELETE",
                format!("/products/{product}"),
                Value::Null,
                format!("DELETE FROM shop_products {the_product}"),
            ),
            46..49 => (
                "PUT",
                "/members/bob".into(),
                json!({ "role": role }),
                format!(
                    "INSERT INTO shop_members VALUES ({tenant}, 'bob', '{role}')
                     ON CONFLICT (tenant, login) DO UPDATE SET role = '{role}'"
                ),
            ),
            _ => (
                "DELETE",
                String::new(),
                Value::Null,
                format!("DELETE FROM shop_tenants WHERE id = {tenant}"),
            ),
        };
        Write { method, path: format!("/shops/{tenant}{path}"), body, sql }
    }

    fn category(&mut self) -> i64 {
        self.rng.choice(self.categories.iter().copied()).unwrap_or(1)
    }

    /// Now and then an id that is about to be given out, here or to another shop.
    fn product(&mut self) -> i64 {
        let existing = self.rng.choice(self.products.iter().copied());
        existing
            .filter(|_| self.rng.u8(..4) > 0)
            .unwrap_or(self.highest_product + self.rng.i64(1..5))
    }

    /// Some differ only in ways that patterns ignore and the database does not.
    fn name(&mut self) -> &'static str {
        let names = ["cup", "Cup", "jug", "JUG", "pan", "pot", "lid", "mug", "urn", "wok"];
        names[self.rng.usize(..names.len())]
    }
}
