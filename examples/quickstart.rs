//! Caches one query, and invalidates it on a write.

use cacheable_runtime::{Cache, Table, cache_evict, cacheable};
use rusqlite::{Connection, OptionalExtension, Result};

#[derive(Clone, Debug, PartialEq, Table)]
#[table(name = "users", by(id))]
struct User {
    id: i64,
    name: String,
}

struct Users {
    db: Connection,
    cache: Cache,
}

impl Users {
    #[cacheable(ttl = "5m", null_ttl = "30s", jitter = "5s", lock = true, reads(User { id }))]
    fn by_id(&self, id: i64) -> Result<Option<User>> {
        let sql = "SELECT name FROM users WHERE id = ?";
        self.db.query_row(sql, [id], |row| Ok(User { id, name: row.get(0)? })).optional()
    }

    #[cache_evict(User { id })] // reaches every read of that row, and all that is built on them
    fn save(&self, id: i64, name: &str) -> Result<usize> {
        self.db.execute("REPLACE INTO users VALUES (?, ?)", (id, name))
    }
}

fn main() -> Result<()> {
    let users = Users { db: Connection::open_in_memory()?, cache: Cache::new() };
    users.db.execute("CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT)", [])?;

    for _ in 0..1000 {
        assert_eq!(users.by_id(7)?, None); // one query, then "not found" is cached
    }
    users.save(7, "Ada")?;
    for _ in 0..1000 {
        assert_eq!(users.by_id(7)?.unwrap().name, "Ada"); // one more query
    }

    let stats = users.by_id_cache().stats();
    println!("{} calls, {} queries", stats.calls(), stats.loads);
    assert_eq!(stats.loads, 2);
    Ok(())
}
