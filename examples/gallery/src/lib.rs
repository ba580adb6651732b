//! Reads as the users of three database libraries write them. Each has the signature and the body
//! that it would have without a cache. `docs/orms.md` explains the attributes.

pub mod with_diesel;
pub mod with_diesel_async;
pub mod with_sqlx;

/// The database of every module.
pub const SCHEMA: &str = "
    CREATE TABLE posts (id INTEGER PRIMARY KEY, author BIGINT, title TEXT, score DOUBLE);
    INSERT INTO posts VALUES (1, 7, 'First', 0.5), (2, 7, 'Second', 1.5);
";

/// Some of a list, and how long the whole list is.
#[derive(Clone, Debug, PartialEq)]
pub struct Page<T> {
    pub rows: Vec<T>,
    pub total: i64,
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/orms.md")]
mod orms {}

/// The tests share the global cache, and one's writes would drop another's entries.
#[cfg(test)]
static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
