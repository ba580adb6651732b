//! The replication connection, with its temporary slot.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use pg_walstream::system_time_to_postgres_timestamp;
use pgwire_replication::Lsn;
use pgwire_replication::protocol::{
    ReplicationCopyData, encode_standby_status_update, parse_copy_data,
};
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::{self, CopyData};
use tokio::time::Instant;
use uuid::Uuid;

use crate::problem::{Problem, ProblemKind, Result};
use crate::wire::{Address, Connection, in_time, only_row, parse};

/// With the timeout the server drops the slot of a frozen process, and the WAL that it holds.
const PARAMETERS: &[(&str, &str)] = &[("replication", "database"), ("wal_sender_timeout", "30s")];
/// However busy it is, the server answers within half of its timeout.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub(crate) struct Stream {
    connection: Connection,
    pub slot: String,
    /// Every commit before this has been received.
    position: Lsn,
    heard_at: Instant,
    pub owes_status: bool,
}

impl Stream {
    /// This waits for the server's open write transactions to end.
    pub async fn open(address: &Address, role: &str, publication: &str) -> Result<Self> {
        let opened = Connection::open(address, PARAMETERS).await;
        let mut connection = opened.map_err(|problem| explain(problem, role))?;
        let slot = format!("cacheable_{}", Uuid::new_v4().simple());
        let create = format!(
            "CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput (SNAPSHOT 'nothing')"
        );
        let [created] = connection.query(&create).await?;
        let [_, position, _, _] = only_row(&created)?;
        let position: Lsn = parse(position)?;

        // Replication commands have no `E'..'` strings.
        let names = escape_identifier(publication).replace('\'', "''");
        let start = format!(
            "START_REPLICATION SLOT {slot} LOGICAL {position} \
             (proto_version '1', publication_names '{names}')"
        );
        in_time(connection.send(|out| frontend::query(&start, out))).await?;
        Ok(Self { connection, slot, position, heard_at: Instant::now(), owes_status: false })
    }

    pub fn position(&self) -> Lsn {
        self.position
    }

    pub fn advance(&mut self, position: Lsn) {
        self.position = self.position.max(position);
    }

    /// Waits for a message. Dropping the future loses nothing.
    pub async fn receive(&mut self) -> Result<Message> {
        let message = self.connection.receive().await?;
        self.heard_at = Instant::now();
        Ok(message)
    }

    /// One that came with the last.
    pub fn buffered(&mut self) -> Result<Option<Message>> {
        self.connection.buffered()
    }

    /// The `pgoutput` message in it, if there is one.
    pub fn unwrap(&mut self, message: Message) -> Result<Option<Bytes>> {
        let data = match message {
            Message::CopyData(body) => body.into_bytes(),
            Message::CopyDone | Message::CommandComplete(_) => {
                return Err(Problem::connection("the server ended the stream"));
            }
            _ => return Ok(None),
        };
        match parse_copy_data(data).map_err(Problem::connection)? {
            ReplicationCopyData::XLogData { data, .. } => Ok(Some(data)),
            // The server sends one whenever it has read on and finds no more.
            ReplicationCopyData::KeepAlive { wal_end, reply_requested, .. } => {
                self.advance(wal_end);
                self.owes_status |= reply_requested;
                Ok(None)
            }
        }
    }

    /// Lets the server drop the WAL that was received, and asks how far it has read. Nothing need be
    /// applied first, since a slot is never resumed.
    pub async fn send_status(&mut self) -> Result<()> {
        if self.heard_at.elapsed() > LONGEST_SILENCE {
            return Err(Problem::connection("the stream has gone silent"));
        }
        self.owes_status = false;
        let now = system_time_to_postgres_timestamp(SystemTime::now());
        let status = encode_standby_status_update(self.position, now, true);
        let write = |out: &mut _| CopyData::new(&status[..]).map(|data| data.write(out));
        in_time(self.connection.send(write)).await
    }
}

/// The same role has just logged in for queries, so it is the right to replicate that it lacks.
/// `pg_roles` cannot tell, as managed services have rights of their own.
fn explain(problem: Problem, role: &str) -> Problem {
    if problem.kind() != ProblemKind::Role {
        return problem;
    }
    let message = format!(
        "the role {role} may not replicate; run `ALTER ROLE {role} REPLICATION`, or grant it your \
         provider's replication role"
    );
    Problem::new(ProblemKind::Role, message)
}
