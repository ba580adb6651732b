//! A trait of associated functions, and the application's own error.

use cacheable_runtime::{Cache, cache_transaction, cacheable};
use diesel::dsl::{exists, select};
use diesel::prelude::{ExpressionMethods, QueryDsl, SqliteConnection};
use diesel_async::sync_connection_wrapper::SyncConnectionWrapper;
use diesel_async::{AsyncConnection, RunQueryDsl};

use crate::with_diesel::posts;

/// Any `AsyncConnection` would do, such as `AsyncPgConnection`.
pub type Db = SyncConnectionWrapper<SqliteConnection>;

#[derive(Debug, PartialEq)]
pub enum Error {
    NotFound,
    Forbidden,
    Database(diesel::result::Error),
}

impl From<diesel::result::Error> for Error {
    fn from(error: diesel::result::Error) -> Self {
        match error {
            diesel::result::Error::NotFound => Self::NotFound,
            other => Self::Database(other),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

pub trait Crud: Sized {
    type Id;

    fn read(conn: &mut Db, id: Self::Id) -> impl Future<Output = Result<Self>> + Send;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Title(pub String);

#[cacheable(skip(conn), cache = Cache::global())]
impl Crud for Title {
    type Id = i64;

    #[cacheable(not_found = Error::NotFound)]
    async fn read(conn: &mut Db, id: i64) -> Result<Self> {
        Ok(Self(posts::table.find(id).select(posts::title).first(conn).await?))
    }
}

/// A refusal is an error like any other, so it is checked each time.
#[cacheable(skip(conn), cache = Cache::global())]
pub async fn check_author(conn: &mut Db, id: i64, user: i64) -> Result<()> {
    let own = posts::table.find(id).filter(posts::author.eq(user));
    let is_author: bool = select(exists(own)).get_result(conn).await?;
    is_author.then_some(()).ok_or(Error::Forbidden)
}

/// Both answers are of one moment.
#[cache_transaction]
pub async fn own_title(conn: &mut Db, id: i64, user: i64) -> Result<Title> {
    conn.transaction(async |conn| {
        check_author(conn, id, user).await?;
        Title::read(conn, id).await
    })
    .await
}

#[cfg(test)]
mod tests {
    use diesel_async::SimpleAsyncConnection;

    use super::*;

    /// One test, as the functions share the global cache.
    #[tokio::test(flavor = "multi_thread")]
    async fn reads_are_cached_outside_transactions() -> anyhow::Result<()> {
        let _turn = crate::TURN.lock().await;
        let conn = &mut Db::establish(":memory:").await?;
        conn.batch_execute(crate::SCHEMA).await?;
        assert_eq!(check_author(conn, 1, 8).await, Err(Error::Forbidden));

        for _ in 0..2 {
            assert_eq!(Title::read(conn, 1).await, Ok(Title("First".into())));
            assert_eq!(Title::read(conn, 9).await, Err(Error::NotFound));
            assert_eq!(check_author(conn, 1, 7).await, Ok(()));
            conn.batch_execute("DROP TABLE IF EXISTS posts").await?;
        }
        assert!(matches!(check_author(conn, 1, 8).await, Err(Error::Database(_))));
        assert_eq!(Title::read_cache().stats().loads, 2);

        assert!(matches!(own_title(conn, 1, 7).await, Err(Error::Database(_))));
        Ok(())
    }
}
