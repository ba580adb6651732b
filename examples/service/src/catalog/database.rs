//! The SQL, which runs on both SQLite and PostgreSQL.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyPool, AssertSqlSafe, Result, Transaction};

use super::{Draft, Product};

/// An empty shop is stocked with this many products.
const SAMPLE_PRODUCTS: u32 = 10_000;

type ProductRow = (i64, String, i64);

fn product((id, name, cents): ProductRow) -> Product {
    Product { id, name, cents }
}

#[derive(Clone)]
pub struct Database(AnyPool);

impl Database {
    /// Connects, and makes the tables if they are not there.
    pub async fn open(url: &str, connections: u32) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let pool = AnyPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(Duration::from_secs(2))
            .connect(url)
            .await?;

        let generated_id = match url.starts_with("sqlite:") {
            true => "INTEGER PRIMARY KEY",
            false => "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        };
        let schema = format!(
            "CREATE TABLE IF NOT EXISTS shop_products (
                 id {generated_id}, name TEXT NOT NULL UNIQUE, cents BIGINT NOT NULL);
             CREATE TABLE IF NOT EXISTS shop_prices (
                 product_id BIGINT NOT NULL REFERENCES shop_products,
                 cents BIGINT NOT NULL,
                 since TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP);
             WITH RECURSIVE numbers(n) AS (
                 SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {SAMPLE_PRODUCTS})
             INSERT INTO shop_products (name, cents) SELECT 'item-' || n, n FROM numbers
             WHERE NOT EXISTS (SELECT 1 FROM shop_products);"
        );
        sqlx::raw_sql(AssertSqlSafe(schema)).execute(&pool).await?;
        Ok(Self(pool))
    }

    pub async fn product(&self, id: i64) -> Result<Option<Product>> {
        let query = sqlx::query_as("SELECT id, name, cents FROM shop_products WHERE id = $1");
        Ok(query.bind(id).fetch_optional(&self.0).await?.map(product))
    }

    pub async fn products(&self, ids: &[i64]) -> Result<HashMap<i64, Product>> {
        let slots: Vec<_> = (1..=ids.len()).map(|slot| format!("${slot}")).collect();
        let sql =
            format!("SELECT id, name, cents FROM shop_products WHERE id IN ({})", slots.join(","));
        let query = ids.iter().fold(sqlx::query_as(AssertSqlSafe(sql)), |query, id| query.bind(id));
        query.fetch(&self.0).map_ok(|row: ProductRow| (row.0, product(row))).try_collect().await
    }

    pub async fn id_by_name(&self, name: &str) -> Result<Option<i64>> {
        let query = sqlx::query_scalar("SELECT id FROM shop_products WHERE name = $1");
        query.bind(name).fetch_optional(&self.0).await
    }

    /// Streams every product's id and name.
    pub async fn scan_keys(&self, mut visit: impl FnMut(i64, &str)) -> Result<()> {
        let query = sqlx::query_as::<_, (i64, String)>("SELECT id, name FROM shop_products");
        let mut rows = query.fetch(&self.0);
        while let Some((id, name)) = rows.try_next().await? {
            visit(id, &name);
        }
        Ok(())
    }

    pub async fn insert(&self, Draft { name, cents }: Draft) -> Result<Uncommitted> {
        let mut transaction = self.0.begin().await?;
        let id = sqlx::query_scalar(
            "INSERT INTO shop_products (name, cents) VALUES ($1, $2) RETURNING id",
        )
        .bind(&name)
        .bind(cents)
        .fetch_one(&mut *transaction)
        .await?;
        Uncommitted::with_price_history(transaction, Product { id, name, cents }).await
    }

    pub async fn update(
        &self,
        id: i64,
        Draft { name, cents }: Draft,
    ) -> Result<Option<Uncommitted>> {
        let mut transaction = self.0.begin().await?;
        let updated = sqlx::query("UPDATE shop_products SET name = $1, cents = $2 WHERE id = $3")
            .bind(&name)
            .bind(cents)
            .bind(id)
            .execute(&mut *transaction)
            .await?;
        if updated.rows_affected() == 0 {
            return Ok(None);
        }
        Uncommitted::with_price_history(transaction, Product { id, name, cents }).await.map(Some)
    }
}

/// A product as an open transaction has written it. Dropping this rolls the write back.
pub struct Uncommitted {
    pub product: Product,
    transaction: Transaction<'static, Any>,
}

impl Uncommitted {
    async fn with_price_history(
        mut transaction: Transaction<'static, Any>,
        product: Product,
    ) -> Result<Self> {
        sqlx::query("INSERT INTO shop_prices (product_id, cents) VALUES ($1, $2)")
            .bind(product.id)
            .bind(product.cents)
            .execute(&mut *transaction)
            .await?;
        Ok(Self { product, transaction })
    }

    pub async fn commit(self) -> Result<Product> {
        self.transaction.commit().await?;
        Ok(self.product)
    }
}
