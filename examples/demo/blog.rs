//! A write that reaches a list and a page without naming either.

use std::cell::Cell;

use cacheable_runtime::{Cache, Table, cache_evict, cacheable};
use rusqlite::{Connection, Result};

#[derive(Clone, Table)]
#[table(name = "posts", by(author))]
struct Post {
    author: i64,
    title: String,
}

pub struct Blog {
    db: Connection,
    cache: Cache,
    pub queries: Cell<u64>,
}

impl Blog {
    pub fn new(cache: Cache) -> Result<Self> {
        let db = Connection::open_in_memory()?;
        db.execute("CREATE TABLE posts (author INTEGER, title TEXT)", [])?;
        Ok(Self { db, cache, queries: Cell::new(0) })
    }

    #[cacheable(ttl = "1m", reads(Post { author }))]
    fn list(&self, author: i64) -> Result<Vec<Post>> {
        self.queries.update(|count| count + 1);
        let mut query = self.db.prepare_cached("SELECT * FROM posts WHERE author = ?")?;
        query
            .query_map([author], |row| Ok(Post { author: row.get(0)?, title: row.get(1)? }))?
            .collect()
    }

    #[cacheable(ttl = "1m")]
    pub fn page(&self, author: i64) -> Result<String> {
        let line = |post: &Post| format!("{}, by author {}\n", post.title, post.author);
        Ok(self.list(author)?.iter().map(line).collect())
    }

    #[cache_evict(Post { author })]
    pub fn publish(&self, author: i64, title: &str) -> Result<usize> {
        self.publish_unseen(author, title)
    }

    pub fn publish_unseen(&self, author: i64, title: &str) -> Result<usize> {
        self.db.execute("INSERT INTO posts VALUES (?, ?)", (author, title))
    }
}
