//! The origin: a SQLite table whose rows count their own versions.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rusqlite::{Connection, OptionalExtension};
use tempfile::TempDir;

use super::PATIENCE;

#[derive(Clone)]
pub struct Table {
    connection: Arc<Mutex<Connection>>,
    path: PathBuf,
    _directory: Option<Arc<TempDir>>,
}

impl Table {
    /// Rows 1 to 100, at version 1.
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let mut table = Self::open(&directory.path().join("rows.db"));
        table._directory = Some(Arc::new(directory));
        let schema = "PRAGMA journal_mode = WAL;
            CREATE TABLE rows (id INTEGER PRIMARY KEY, version INTEGER, confirmed INTEGER)";
        let created = table.connection.lock().unwrap().execute_batch(schema);
        created.unwrap();
        for id in 1..=100 {
            table.write(id);
        }
        table
    }

    pub fn open(path: &Path) -> Self {
        let connection = Connection::open(path).unwrap();
        connection.busy_timeout(PATIENCE).unwrap();
        connection.execute_batch("PRAGMA synchronous = OFF").unwrap();
        Self {
            connection: Arc::new(Mutex::new(connection)),
            path: path.to_owned(),
            _directory: None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read(&self, id: u32) -> Option<u32> {
        self.query("SELECT version FROM rows WHERE id = ?", [id])
    }

    /// Inserts the row or raises its version, and returns the new version.
    pub fn write(&self, id: u32) -> u32 {
        let upsert = "INSERT INTO rows VALUES (?, 1, 0)
            ON CONFLICT DO UPDATE SET version = version + 1 RETURNING version";
        self.query(upsert, [id]).unwrap()
    }

    /// Tells other processes that Redis has confirmed this version's invalidation.
    pub fn confirm(&self, id: u32, version: u32) {
        let update = "UPDATE rows SET confirmed = max(confirmed, ?) WHERE id = ? RETURNING id";
        self.query(update, [version, id]);
    }

    pub fn confirmed(&self, id: u32) -> Option<u32> {
        self.query("SELECT confirmed FROM rows WHERE id = ?", [id])
    }

    fn query(&self, sql: &str, arguments: impl rusqlite::Params) -> Option<u32> {
        let connection = self.connection.lock().unwrap();
        let mut statement = connection.prepare_cached(sql).unwrap();
        let row = statement.query_row(arguments, |row| row.get(0));
        row.optional().unwrap()
    }
}
