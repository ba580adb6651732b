//! The ordinary connection beside the stream, which asks what the stream cannot say.

use std::time::Duration;

use pgwire_replication::Lsn;
use postgres_protocol::escape::escape_literal;

use crate::catalog::{self, Description};
use crate::problem::{Problem, ProblemKind, Result};
use crate::settings::Settings;
use crate::snapshot::{Snapshot, Xid};
use crate::wire::{Address, Connection, Row, in_time, only_row, parse};

const PARAMETERS: &[(&str, &str)] = &[
    // A barrier must reach the disk, but need not wait for a standby.
    ("synchronous_commit", "local"),
    // The planner expects the recursive queries to be large. They are a few index lookups.
    ("jit", "off"),
    ("enable_seqscan", "off"),
    ("enable_hashjoin", "off"),
    ("enable_mergejoin", "off"),
];

const SERVER: &str = "
    SELECT current_setting('server_version_num'), current_setting('wal_level'), pg_is_in_recovery(),
        quote_ident(rolname)
    FROM pg_roles WHERE rolname = session_user";

/// Only flushed WAL is streamed. If there is more, it may hold an asynchronous commit, and committing
/// a message flushes it. Otherwise nothing is written, so an idle server stays idle.
const BARRIER: &str = "
    PREPARE barrier AS SELECT pg_current_snapshot(),
        CASE WHEN pg_current_wal_insert_lsn() <= pg_current_wal_flush_lsn()
            THEN pg_current_wal_flush_lsn()
            ELSE pg_logical_emit_message(true, 'cacheable', '') END,
        current_setting('synchronous_standby_names')";

/// In this order, as a transaction moves from the first to the second.
const WRITERS: &str = "
    SELECT backend_xid FROM pg_stat_activity
    WHERE datname = current_database() AND backend_xid IS NOT NULL;
    SELECT transaction FROM pg_prepared_xacts WHERE database = current_database()";

pub(crate) struct Control {
    connection: Connection,
    /// As SQL would name it.
    pub role: String,
}

pub(crate) struct Barrier {
    pub snapshot: Snapshot,
    /// Every commit that the snapshot sees lies before this.
    pub lsn: Lsn,
    pub description: Description,
}

impl Control {
    pub async fn open(address: &Address, settings: &Settings) -> Result<Self> {
        let mut connection = Connection::open(address, PARAMETERS).await?;
        let [server] = in_time(connection.query(SERVER)).await?;
        let [version, wal_level, is_standby, role] = only_row(&server)?;
        let wrong = |message: String| Err(Problem::new(ProblemKind::Server, message));
        if parse::<u32>(version)? < 150_000 {
            return wrong("the feed needs PostgreSQL 15 or later".into());
        }
        if wal_level != "logical" {
            return wrong(format!(
                "PostgreSQL's `wal_level` is `{wal_level}`; run `ALTER SYSTEM SET wal_level = \
                 logical` and restart it, or turn on your provider's logical replication"
            ));
        }
        if is_standby == "t" {
            // As for a moment in a failover.
            return Err(Problem::connection("the server is a standby; the feed needs the primary"));
        }
        // Not at login, where an old server would refuse it before it could be told what is wrong.
        let keep_open = "SET idle_session_timeout = 0";
        let prepare = format!("{keep_open}; {BARRIER};\n{}", catalog::statements(settings));
        in_time(connection.query::<5>(&prepare)).await?;
        Ok(Self { connection, role: role.into() })
    }

    async fn query<const N: usize>(&mut self, sql: &str) -> Result<[Vec<Row>; N]> {
        in_time(self.connection.query(sql)).await
    }

    pub async fn snapshot(&mut self) -> Result<Snapshot> {
        let [rows] = self.query("SELECT pg_current_snapshot()").await?;
        let [snapshot] = only_row(&rows)?;
        Snapshot::parse(snapshot)
    }

    pub async fn barrier(&mut self) -> Result<Barrier> {
        let sql = "EXECUTE barrier; EXECUTE publication; EXECUTE members; EXECUTE columns";
        let [barrier, description @ ..] = self.query::<4>(sql).await?;
        let [snapshot, lsn, standbys] = only_row(&barrier)?;
        refuse_to_be_a_standby(standbys)?;
        Ok(Barrier { snapshot: Snapshot::parse(snapshot)?, lsn: parse(lsn)?, description })
    }

    /// The open transactions of this database that have written something.
    pub async fn writers(&mut self) -> Result<Vec<Xid>> {
        let rows = self.query::<2>(WRITERS).await?;
        rows.iter().flatten().map(|row| parse(row.fields::<1>()?[0])).collect()
    }

    /// Positions and snapshots of two servers cannot be compared.
    pub async fn expect_slot(&mut self, slot: &str) -> Result<()> {
        let sql =
            format!("SELECT FROM pg_replication_slots WHERE slot_name = {}", escape_literal(slot));
        match self.query(&sql).await? {
            [rows] if rows.is_empty() => Err(Problem::connection("the URL led to two servers")),
            _ => Ok(()),
        }
    }

    /// Returns once the write transactions that are open now have ended.
    pub async fn wait_for_writers(&mut self) -> Result<()> {
        let (mut writers, mut pause) = (self.writers().await?, Duration::from_millis(1));
        while !writers.is_empty() {
            tokio::time::sleep(pause).await;
            let snapshot = self.snapshot().await?;
            writers.retain(|&xid| !snapshot.has_ended(xid));
            pause = Duration::from_millis(100).min(pause * 2);
        }
        Ok(())
    }
}

/// The server would take the feed's replies to mean that a commit is safe on a second disk.
fn refuse_to_be_a_standby(standbys: &str) -> Result<()> {
    let mut names = standbys.split([',', '(', ')', ' ', '"']);
    if !names.any(|name| name == "*" || name.eq_ignore_ascii_case("cacheable")) {
        return Ok(());
    }
    let message = format!(
        "`synchronous_standby_names = '{standbys}'` would count the feed as a standby, although it \
         stores nothing; list the real standbys by name"
    );
    Err(Problem::new(ProblemKind::Server, message))
}
