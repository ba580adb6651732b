//! A SQLite table that counts the queries sent to it.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Result};

/// The table holds the ids from 1 to this.
pub const ROWS: i64 = 10_000;

pub struct Database {
    connection: Mutex<Connection>,
    queries: AtomicU64,
    /// Added to each lookup, in place of a network and a busy server.
    pub latency: Duration,
}

impl Database {
    pub fn open() -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        connection.execute_batch(&format!(
            "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
             WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < {ROWS})
             INSERT INTO users SELECT id, 'user ' || id FROM ids;"
        ))?;
        Ok(Self { connection: connection.into(), queries: 0.into(), latency: Duration::ZERO })
    }

    pub fn name(&self, id: i64) -> Result<Option<String>> {
        self.queries.fetch_add(1, Relaxed);
        thread::sleep(self.latency);
        let connection = self.connection.lock().unwrap();
        let mut statement = connection.prepare_cached("SELECT name FROM users WHERE id = ?")?;
        statement.query_row([id], |row| row.get(0)).optional()
    }

    pub fn for_each_id(&self, mut visit: impl FnMut(i64)) -> Result<()> {
        self.queries.fetch_add(1, Relaxed);
        let connection = self.connection.lock().unwrap();
        let mut statement = connection.prepare("SELECT id FROM users")?;
        statement.query_map([], |row| row.get(0))?.try_for_each(|id| id.map(&mut visit))
    }

    /// Makes every query fail from now on.
    pub fn go_down(&self) -> Result<()> {
        self.connection.lock().unwrap().execute_batch("DROP TABLE users")
    }

    /// The number of queries since this was last called.
    pub fn take_count(&self) -> u64 {
        self.queries.swap(0, Relaxed)
    }
}
