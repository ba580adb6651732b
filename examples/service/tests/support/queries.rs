//! A PostgreSQL server that counts its queries.

use super::Postgres;

pub fn counting_postgres() -> Postgres {
    let postgres = Postgres::with("shared_preload_libraries = pg_stat_statements");
    postgres.run("CREATE EXTENSION pg_stat_statements");
    postgres
}

/// How many times the server itself says that it has answered a read of the products.
pub fn product_queries(postgres: &Postgres) -> u64 {
    // The scan for a guard is no read.
    let count = "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements
                 WHERE query LIKE 'SELECT %FROM shop_products%' AND query NOT LIKE 'SELECT id %'";
    postgres.run(count).parse().unwrap()
}
