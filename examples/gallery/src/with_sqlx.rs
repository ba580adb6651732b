//! A repository over a pool, and functions that take a connection or any executor.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use cacheable_runtime::{Cache, Table, cache_evict, cache_transaction, cacheable};
use sqlx::{Connection, QueryBuilder, SqliteConnection, SqliteExecutor, SqlitePool};

use crate::Page;

#[derive(Table)]
#[table(name = "posts", by(id, author))]
pub struct Post {
    pub id: i64,
    pub author: i64,
}

pub struct Posts {
    pub pool: SqlitePool,
    pub cache: Cache,
}

impl Posts {
    #[cacheable(not_found = sqlx::Error::RowNotFound, validate = id > 0)]
    pub async fn title(&self, id: i64) -> sqlx::Result<String> {
        sqlx::query_scalar("SELECT title FROM posts WHERE id = ?")
            .bind(id)
            .fetch_one(&self.pool)
            .await
    }

    #[cacheable(batch = title)]
    pub async fn titles(&self, ids: &[i64]) -> sqlx::Result<HashMap<i64, String>> {
        let mut query = QueryBuilder::new("SELECT id, title FROM posts WHERE id IN");
        query.push_tuples(ids, |mut tuple, id| _ = tuple.push_bind(id));
        Ok(query.build_query_as().fetch_all(&self.pool).await?.into_iter().collect())
    }

    #[cacheable(not_found(
        |error| matches!(error.downcast_ref(), Some(sqlx::Error::RowNotFound)),
        || anyhow::Error::new(sqlx::Error::RowNotFound).context(format!("looking up {title}")),
    ))]
    pub async fn id_and_author(&self, title: &str) -> anyhow::Result<(i64, i64)> {
        let query = sqlx::query_as("SELECT id, author FROM posts WHERE title = ?").bind(title);
        query.fetch_one(&self.pool).await.with_context(|| format!("looking up {title}"))
    }

    #[cacheable(reads(Post { author }))]
    pub async fn page(&self, author: i64, limit: i64) -> sqlx::Result<Page<String>> {
        let query =
            sqlx::query_scalar("SELECT title FROM posts WHERE author = ? ORDER BY id LIMIT ?");
        let rows = query.bind(author).bind(limit).fetch_all(&self.pool).await?;
        let total = sqlx::query_scalar("SELECT count(*) FROM posts WHERE author = ?").bind(author);
        Ok(Page { rows, total: total.fetch_one(&self.pool).await? })
    }

    #[cacheable]
    pub async fn scoring_over(&self, score: f64) -> sqlx::Result<Arc<[i64]>> {
        let query = sqlx::query_scalar("SELECT id FROM posts WHERE score > ?").bind(score);
        Ok(query.fetch_all(&self.pool).await?.into())
    }
}

#[cacheable(skip(db), cache = Cache::global(), reads(Post { author }))]
pub async fn count(db: impl SqliteExecutor<'_>, author: i64) -> sqlx::Result<i64> {
    sqlx::query_scalar("SELECT count(*) FROM posts WHERE author = ?")
        .bind(author)
        .fetch_one(db)
        .await
}

#[cacheable(skip(conn), cache = Cache::global(), reads(Post { id }))]
pub async fn exists(conn: &mut SqliteConnection, id: i64) -> sqlx::Result<bool> {
    let query = sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM posts WHERE id = ?)");
    query.bind(id).fetch_one(conn).await
}

#[cache_evict(Post { id, author })]
pub async fn insert(db: impl SqliteExecutor<'_>, id: i64, author: i64) -> sqlx::Result<()> {
    let query = sqlx::query("INSERT INTO posts (id, author) VALUES (?, ?)");
    query.bind(id).bind(author).execute(db).await.map(drop)
}

/// Rolls back, and returns false, if the author would have more than `limit` posts.
#[cache_transaction]
pub async fn publish(
    conn: &mut SqliteConnection,
    id: i64,
    author: i64,
    limit: i64,
) -> sqlx::Result<bool> {
    let mut transaction = conn.begin().await?;
    insert(&mut *transaction, id, author).await?;
    if !exists(&mut transaction, id).await? || count(&mut *transaction, author).await? > limit {
        return transaction.rollback().await.map(|()| false);
    }
    transaction.commit().await.map(|()| true)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use sqlx::Error::RowNotFound;
    use sqlx::sqlite::SqlitePoolOptions;
    use tokio::task::JoinSet;

    use super::*;

    async fn posts() -> sqlx::Result<Posts> {
        let pool = SqlitePoolOptions::new().max_connections(1).connect("sqlite::memory:").await?;
        sqlx::raw_sql(crate::SCHEMA).execute(&pool).await?;
        Ok(Posts { pool, cache: Cache::new() })
    }

    #[tokio::test]
    async fn the_second_round_needs_no_database() -> anyhow::Result<()> {
        let _turn = crate::TURN.lock().await;
        let posts = posts().await?;
        let rounds = async move {
            for _ in 0..2 {
                assert_eq!(posts.title(1).await?, "First");
                assert_eq!(posts.titles(&[1, 2, 8]).await?.len(), 2);
                for absent in [-1, 8, 9] {
                    assert!(matches!(posts.title(absent).await, Err(RowNotFound)));
                }
                assert_eq!(posts.id_and_author("Second").await?, (2, 7));
                let error = posts.id_and_author("Third").await.unwrap_err();
                assert_eq!(error.to_string(), "looking up Third");
                assert!(matches!(error.downcast_ref(), Some(RowNotFound)));
                assert_eq!(posts.page(7, 1).await?, Page { rows: vec!["First".into()], total: 2 });
                assert_eq!(*posts.scoring_over(1.0).await?, [2]);
                posts.pool.close().await;
            }
            assert!(matches!(posts.title(3).await, Err(sqlx::Error::PoolClosed)));
            assert_eq!(posts.title_cache().stats().null_entries, 2);
            Ok(())
        };
        tokio::spawn(rounds).await?
    }

    #[cacheable(cache = cache, skip(cache, db), ttl = "20ms")]
    async fn echo(cache: &Cache, db: impl SqliteExecutor<'_>, id: i64) -> sqlx::Result<i64> {
        sqlx::query_scalar("SELECT ?").bind(id).fetch_one(db).await
    }

    /// A call that waited out `lock_timeout` would end in `PoolTimedOut`.
    #[tokio::test(flavor = "multi_thread")]
    async fn waiters_that_hold_every_connection_do_not_starve_their_leader() -> anyhow::Result<()> {
        let _turn = crate::TURN.lock().await;
        let options =
            SqlitePoolOptions::new().max_connections(4).acquire_timeout(Duration::from_secs(8));
        let pool = options.connect("sqlite::memory:").await?;
        for cache in [Cache::disabled(), Cache::new()] {
            let (mut tasks, start) = (JoinSet::new(), Instant::now());
            for task in 0..32 {
                let (cache, pool) = (cache.clone(), pool.clone());
                tasks.spawn(async move {
                    let mut worst = Duration::ZERO;
                    for id in (0..200).map(|nth| nth / 10) {
                        let start = Instant::now();
                        let answer = match task % 2 {
                            0 => echo(&cache, &pool, id).await?,
                            _ => echo(&cache, &mut *pool.acquire().await?, id).await?,
                        };
                        assert_eq!(answer, id);
                        worst = worst.max(start.elapsed());
                    }
                    Ok(worst)
                });
            }
            let worst: sqlx::Result<Vec<_>> = tasks.join_all().await.into_iter().collect();
            println!("slowest call {:?}, in all {:?}", worst?.iter().max(), start.elapsed());
        }
        Ok(())
    }

    #[tokio::test]
    async fn a_transaction_neither_reads_nor_fills_the_cache() -> anyhow::Result<()> {
        let _turn = crate::TURN.lock().await;
        let mut conn = posts().await?.pool.acquire().await?;
        assert!(!publish(&mut conn, 30, 8, 0).await?);
        assert_eq!((exists(&mut conn, 30).await?, count(&mut *conn, 8).await?), (false, 0));
        assert!(publish(&mut conn, 30, 8, 1).await?);
        assert_eq!((exists(&mut conn, 30).await?, count(&mut *conn, 8).await?), (true, 1));
        Ok(())
    }
}
