//! Functions on the model that take a connection, with and without `self`.

use std::collections::HashMap;

use cacheable_runtime::{Cache, cache_evict, cache_transaction, cacheable};
use diesel::prelude::*;
use diesel::result::Error;

use crate::Page;

diesel::table! {
    posts (id) {
        id -> BigInt,
        author -> BigInt,
        title -> Text,
    }
}

#[derive(Clone, Debug, PartialEq, Queryable, cacheable_runtime::Table)]
#[table(name = "posts", by(id, author))]
pub struct Post {
    pub id: i64,
    pub author: i64,
    pub title: String,
}

#[cacheable(skip(conn), cache = Cache::global())]
impl Post {
    #[cacheable(reads(Self { id }), not_found = Error::NotFound)]
    pub fn read(conn: &mut SqliteConnection, id: i64) -> QueryResult<Self> {
        posts::table.find(id).first(conn)
    }

    #[cacheable(batch = read)]
    pub fn read_many(conn: &mut SqliteConnection, ids: &[i64]) -> QueryResult<HashMap<i64, Self>> {
        let rows: Vec<Self> = posts::table.filter(posts::id.eq_any(ids)).load(conn)?;
        Ok(rows.into_iter().map(|post| (post.id, post)).collect())
    }

    #[cacheable(reads(Self {}))]
    pub fn list(conn: &mut SqliteConnection, limit: i64) -> QueryResult<Page<Self>> {
        let rows = posts::table.order(posts::id).limit(limit).load(conn)?;
        Ok(Page { rows, total: posts::table.count().get_result(conn)? })
    }

    /// `self` is a row, so the key says which.
    #[cacheable(key(id: i64 = self.id, author: i64 = self.author), reads(Self { author }))]
    pub fn others_by_author(&self, conn: &mut SqliteConnection) -> QueryResult<Vec<i64>> {
        let others = posts::author.eq(self.author).and(posts::id.ne(self.id));
        posts::table.filter(others).select(posts::id).load(conn)
    }

    #[cache_evict(Self { id })]
    pub fn rename(conn: &mut SqliteConnection, id: i64, title: &str) -> QueryResult<usize> {
        diesel::update(posts::table.find(id)).set(posts::title.eq(title)).execute(conn)
    }

    #[cache_transaction]
    pub fn swap_titles(conn: &mut SqliteConnection, a: i64, b: i64) -> QueryResult<()> {
        conn.transaction(|conn| {
            let first = Self::read(conn, a)?;
            Self::rename(conn, a, "")?;
            let second = Self::read_many(conn, &[a, b])?.remove(&b).ok_or(Error::NotFound)?;
            Self::rename(conn, a, &second.title)?;
            Self::rename(conn, b, &first.title).map(drop)
        })
    }
}

#[cfg(test)]
mod tests {
    use diesel::connection::SimpleConnection;

    use super::*;

    /// One test, as the functions share the global cache.
    #[test]
    fn reads_are_cached_outside_transactions() -> anyhow::Result<()> {
        let _turn = crate::TURN.blocking_lock();
        let conn = &mut SqliteConnection::establish(":memory:")?;
        conn.batch_execute(crate::SCHEMA)?;

        assert_eq!(Post::swap_titles(conn, 1, 5), Err(Error::NotFound));
        assert_eq!(Post::read(conn, 1)?.title, "First");
        Post::swap_titles(conn, 1, 2)?;
        assert_eq!(Post::read(conn, 1)?.title, "Second");
        Post::rename(conn, 1, "Renamed")?;

        for _ in 0..2 {
            assert_eq!(Post::read(conn, 1)?.title, "Renamed");
            assert_eq!(Post::read(conn, 9), Err(Error::NotFound));
            let rows = Post::read_many(conn, &[1, 2, 8])?;
            assert_eq!(rows[&1].others_by_author(conn)?, [2]);
            assert_eq!(rows[&2].others_by_author(conn)?, [1]);
            assert_eq!(Post::list(conn, 1)?, Page { rows: vec![rows[&1].clone()], total: 2 });
            conn.batch_execute("DROP TABLE IF EXISTS posts")?;
        }
        assert_eq!(Post::read(conn, 8), Err(Error::NotFound));
        assert!(matches!(Post::read(conn, 3), Err(Error::DatabaseError(..))));
        Ok(())
    }
}
