//! Transactions against SQLite, with readers on connections of their own.

use std::thread;

use cacheable_runtime::{Cache, InvalidateOnDrop, cache_evict, cacheable};
use rusqlite::{Connection, OptionalExtension, Result, Transaction};
use tempfile::TempDir;

use crate::support::Gate;

const OLD: &str = "ada@old.example";
const NEW: &str = "ada@new.example";

struct Users {
    cache: Cache,
    directory: TempDir,
    /// Holds `email` after its query. Open at first.
    gate: Gate,
}

impl Users {
    fn new() -> Result<Self> {
        let directory = TempDir::new().unwrap();
        let users = Self { cache: Cache::new(), directory, gate: Gate::opened() };
        users.connect()?.execute_batch(&format!(
            "PRAGMA journal_mode = WAL;
             CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE);
             INSERT INTO users VALUES (1, '{OLD}');"
        ))?;
        Ok(users)
    }

    fn connect(&self) -> Result<Connection> {
        Connection::open(self.directory.path().join("users.db"))
    }

    #[cacheable(skip(db), bypass = !db.is_autocommit())]
    fn email(&self, db: &Connection, id: i64) -> Result<Option<String>> {
        let email = db.query_row("SELECT email FROM users WHERE id = ?", [id], |row| row.get(0));
        self.gate.pass_blocking();
        email.optional()
    }

    #[cacheable(skip(db), bypass = !db.is_autocommit())]
    fn id(&self, db: &Connection, email: &str) -> Result<Option<i64>> {
        db.query_row("SELECT id FROM users WHERE email = ?", [email], |row| row.get(0)).optional()
    }

    #[cache_evict(|id| self.email(*id), self.id(email))]
    fn insert(&self, db: &Connection, email: &str) -> Result<i64> {
        db.query_row("INSERT INTO users (email) VALUES (?) RETURNING id", [email], |row| row.get(0))
    }

    #[cache_evict(self.email(1), self.id(NEW), |old| self.id(old))]
    fn change_email(&self, db: &mut Connection, before_commit: impl FnOnce()) -> Result<String> {
        let transaction = db.transaction()?;
        let old = self.email(&transaction, 1)?.unwrap();
        transaction.execute("UPDATE users SET email = ? WHERE id = 1", [NEW])?;
        before_commit();
        transaction.commit()?;
        Ok(old)
    }

    fn change_email_in(&self, transaction: &Transaction) -> Result<InvalidateOnDrop> {
        let old = self.email(transaction, 1)?.unwrap();
        transaction.execute("UPDATE users SET email = ? WHERE id = 1", [NEW])?;
        let row = self.email_cache().invalidate_on_drop(1);
        let ids = self.id_cache();
        Ok(row.and(ids.invalidate_on_drop(&old)).and(ids.invalidate_on_drop(NEW)))
    }

    /// Checks that all three lookups agree on user 1's address.
    #[track_caller]
    fn assert_sees(&self, db: &Connection, address: &str) {
        assert_eq!(self.email(db, 1), Ok(Some(address.into())));
        for email in [OLD, NEW] {
            assert_eq!(self.id(db, email), Ok((email == address).then_some(1)));
        }
    }
}

#[test]
fn a_reader_between_the_write_and_the_commit_does_not_leave_the_old_row_cached() -> Result<()> {
    let users = Users::new()?;
    let (mut writer, reader) = (users.connect()?, users.connect()?);
    let transaction = writer.transaction()?;
    let invalidation = users.change_email_in(&transaction)?;
    users.assert_sees(&reader, OLD);
    transaction.commit()?;
    drop(invalidation);
    users.assert_sees(&reader, NEW);
    Ok(())
}

#[test]
fn the_same_holds_for_a_transaction_inside_cache_evict() -> Result<()> {
    let users = Users::new()?;
    let reader = users.connect()?;
    users.change_email(&mut users.connect()?, || users.assert_sees(&reader, OLD))?;
    users.assert_sees(&reader, NEW);
    Ok(())
}

#[test]
fn a_read_that_straddles_the_commit_is_not_stored() -> Result<()> {
    let users = Users::new()?;
    let mut writer = users.connect()?;
    let transaction = writer.transaction()?;
    let invalidation = users.change_email_in(&transaction)?;
    users.gate.close();
    thread::scope(|threads| {
        let read = threads.spawn(|| users.email(&users.connect()?, 1));
        users.gate.wait_for_arrivals(2);
        let committed = transaction.commit();
        drop(invalidation);
        users.gate.open();
        assert_eq!(read.join().unwrap(), Ok(Some(OLD.into())));
        committed
    })?;
    users.assert_sees(&writer, NEW);
    Ok(())
}

#[test]
fn a_transaction_reads_its_own_write_while_others_get_the_cached_row() -> Result<()> {
    let users = Users::new()?;
    let (mut writer, reader) = (users.connect()?, users.connect()?);
    users.assert_sees(&reader, OLD);
    let transaction = writer.transaction()?;
    let _invalidation = users.change_email_in(&transaction)?;
    users.assert_sees(&transaction, NEW);
    users.assert_sees(&reader, OLD);
    assert_eq!(users.email_cache().stats().hits, 1);
    Ok(())
}

#[test]
fn a_row_that_is_rolled_back_is_never_cached() -> Result<()> {
    let users = Users::new()?;
    let (mut writer, reader) = (users.connect()?, users.connect()?);
    let transaction = writer.transaction()?;
    let invalidation = users.change_email_in(&transaction)?;
    users.assert_sees(&transaction, NEW);
    users.assert_sees(&reader, OLD);
    transaction.rollback()?;
    users.assert_sees(&reader, OLD);
    drop(invalidation);
    users.assert_sees(&reader, OLD);
    Ok(())
}

#[test]
fn a_write_that_breaks_a_constraint_leaves_the_rows_as_they_were() -> Result<()> {
    let users = Users::new()?;
    let mut db = users.connect()?;
    users.insert(&db, NEW)?;
    assert!(users.change_email(&mut db, || {}).is_err());
    assert_eq!([OLD, NEW].map(|email| users.id(&db, email)), [Ok(Some(1)), Ok(Some(2))]);
    Ok(())
}

#[test]
fn an_inserted_row_is_visible_at_once() -> Result<()> {
    let users = Users::new()?;
    let db = users.connect()?;
    assert_eq!((users.email(&db, 2)?, users.id(&db, NEW)?), (None, None));
    assert_eq!(users.insert(&db, NEW)?, 2);
    assert_eq!((users.email(&db, 2)?, users.id(&db, NEW)?), (Some(NEW.into()), Some(2)));
    Ok(())
}
