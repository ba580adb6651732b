//! Caches one query, and invalidates it on a write.

use cacheable_runtime::{Cache, cache_evict, cacheable};
use rusqlite::{Connection, OptionalExtension, Result};

struct Users {
    db: Connection,
    cache: Cache,
}

impl Users {
    #[cacheable(ttl = "5m", null_ttl = "30s", jitter = "5s", lock = true)]
    fn name(&self, id: i64) -> Result<Option<String>> {
        self.db.query_row("SELECT name FROM users WHERE id = ?", [id], |row| row.get(0)).optional()
    }

    #[cache_evict(self.name(id))]
    fn save(&self, id: i64, name: &str) -> Result<usize> {
        self.db.execute("REPLACE INTO users VALUES (?, ?)", (id, name))
    }
}

fn main() -> Result<()> {
    let users = Users { db: Connection::open_in_memory()?, cache: Cache::new() };
    users.db.execute("CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT)", [])?;

    for _ in 0..1000 {
        assert_eq!(users.name(7)?, None); // one query, then "not found" is cached
    }
    users.save(7, "Ada")?;
    for _ in 0..1000 {
        assert_eq!(users.name(7)?.as_deref(), Some("Ada")); // one more query
    }

    let stats = users.name_cache().stats();
    println!("{} calls, {} queries", stats.calls(), stats.loads);
    assert_eq!(stats.loads, 2);
    Ok(())
}
