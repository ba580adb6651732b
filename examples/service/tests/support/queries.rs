//! A PostgreSQL server that counts its queries.

use super::Postgres;

pub fn counting_postgres() -> Postgres {
    let postgres =
        Postgres::with("shared_preload_libraries = pg_stat_statements\nwal_level = replica");
    postgres.run("CREATE EXTENSION pg_stat_statements");
    postgres
}

/// How many times the server itself says that it has run a `SELECT` on the products.
pub fn product_queries(postgres: &Postgres) -> u64 {
    let count = "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements
                 WHERE query LIKE 'SELECT id%FROM shop_products%'";
    postgres.run(count).parse().unwrap()
}
