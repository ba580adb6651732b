//! A connection to PostgreSQL, for simple queries and for replication.
//!
//! `tokio-postgres` has no replication mode, and the clients that have one need aws-lc or libpq for
//! TLS. So this joins rustls to the messages of `postgres-protocol`.

mod address;
mod login;
mod tls;

use std::str::FromStr;
use std::time::Duration;

pub(crate) use address::Address;
use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use pgwire_replication::protocol::ErrorFields;
use postgres_protocol::message::backend::{DataRowBody, ERROR_RESPONSE_TAG, Header, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::problem::{Problem, ProblemKind, Result};

/// How long the server may take over anything that does not wait for other sessions.
const PATIENCE: Duration = Duration::from_secs(10);
const READ_SIZE: usize = 64 << 10;
/// `postgres-protocol` does not know this message, which starts a stream.
const COPY_BOTH_RESPONSE_TAG: u8 = b'W';

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

pub(crate) struct Connection {
    socket: Box<dyn Socket>,
    received: BytesMut,
}

/// The fields of a result as text, with nulls empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Row(Vec<String>);

impl Row {
    fn of(body: &DataRowBody) -> Result<Self> {
        let text = |range| String::from_utf8_lossy(body.buffer().get(range).unwrap_or_default());
        let fields = body.ranges().map(|range| Ok(text(range.unwrap_or(0..0)).into_owned()));
        Ok(Self(fields.collect()?))
    }

    pub fn fields<const N: usize>(&self) -> Result<[&str; N]> {
        let fields: &[String; N] = self.0.as_slice().try_into().map_err(|_| unexpected())?;
        Ok(fields.each_ref().map(String::as_str))
    }
}

/// The fields of a result that must have one row.
pub(crate) fn only_row<const N: usize>(rows: &[Row]) -> Result<[&str; N]> {
    rows.first().ok_or_else(unexpected)?.fields()
}

pub(crate) fn parse<T: FromStr>(field: &str) -> Result<T> {
    field.parse().map_err(|_| unexpected())
}

pub(crate) fn unexpected() -> Problem {
    Problem::connection("the server's answer was not understood")
}

pub(crate) async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Problem::connection(format_args!("no answer in {PATIENCE:?}"));
    timeout(PATIENCE, work).await.map_err(late)?
}

impl Connection {
    /// `parameters` are the session's settings.
    pub async fn open(address: &Address, parameters: &[(&str, &str)]) -> Result<Self> {
        in_time(async {
            let mut this = Self { socket: login::dial(address).await?, received: BytesMut::new() };
            login::log_in(&mut this, address, parameters).await?;
            Ok(this)
        })
        .await
    }

    pub async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>,
    ) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.socket.write_all(&message).await?;
        Ok(self.socket.flush().await?)
    }

    /// The next message, unless that means reading from the socket.
    pub fn buffered(&mut self) -> Result<Option<Message>> {
        while let Some(header) = Header::parse(&self.received)?
            && let length = header.len() as usize + 1
            && length <= self.received.len()
        {
            match header.tag() {
                COPY_BOTH_RESPONSE_TAG => self.received.advance(length),
                ERROR_RESPONSE_TAG => return Err(refusal(&self.received[5..length])),
                _ => return Ok(Message::parse(&mut self.received)?),
            }
        }
        Ok(None)
    }

    /// Dropping the future loses nothing.
    pub async fn receive(&mut self) -> Result<Message> {
        loop {
            if let Some(message) = self.buffered()? {
                return Ok(message);
            }
            self.received.reserve(READ_SIZE);
            if self.socket.read_buf(&mut self.received).await? == 0 {
                return Err(Problem::connection("the server closed it"));
            }
        }
    }

    /// Runs `N` statements in one round trip and one transaction, and returns the rows of each.
    pub async fn query<const N: usize>(&mut self, sql: &str) -> Result<[Vec<Row>; N]> {
        self.send(|out| frontend::query(sql, out)).await?;
        let (mut results, mut rows) = (Vec::new(), Vec::new());
        loop {
            match self.receive().await? {
                Message::DataRow(body) => rows.push(Row::of(&body)?),
                Message::CommandComplete(_) => results.push(std::mem::take(&mut rows)),
                Message::ReadyForQuery(_) => return results.try_into().map_err(|_| unexpected()),
                _ => {}
            }
        }
    }
}

/// The server's own words, and the fix for what its SQLSTATE means here.
fn refusal(body: &[u8]) -> Problem {
    let error = ErrorFields::parse(body);
    let message = error.message.unwrap_or_default();
    let (kind, fix) = match error.code.as_deref().unwrap_or_default() {
        "28P01" => (ProblemKind::Role, "correct the user or the password in the URL"),
        "28000" => (ProblemKind::Role, "check the URL's user and `sslmode` against `pg_hba.conf`"),
        "3D000" => (ProblemKind::Url, "correct the database in the URL"),
        "42501" => (ProblemKind::Role, "`GRANT` that to the feed's role"),
        "53400" => (ProblemKind::Server, "raise `max_replication_slots`, and restart the server"),
        "53300" if message.contains("max_wal_senders") => {
            (ProblemKind::Server, "raise `max_wal_senders`, and restart the server")
        }
        _ => return Problem::connection(message),
    };
    Problem::new(kind, format!("PostgreSQL refused the feed: {message}; {fix}"))
}
