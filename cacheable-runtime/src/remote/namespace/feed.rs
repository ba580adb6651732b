//! Follows the streams of all namespaces on one connection, and applies other nodes' writes.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select, try_join_all};
use parking_lot::Mutex;
use redis::{RedisResult, Value};
use tokio::sync::Notify;

use super::{Namespace, Status};
use crate::RedisError;
use crate::remote::format::message::{self, Position};
use crate::remote::server::{Connection, Host, Server, within};

/// How long a read waits for a message. Silence for this long plus the timeout is an outage.
const WAIT: Duration = Duration::from_millis(500);

/// How often a stream is checked for having been flushed or rolled back.
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) const MESSAGES_PER_READ: usize = 500;

#[derive(Default)]
pub(crate) struct Feed {
    members: Mutex<Members>,
    joined: Notify,
}

#[derive(Default)]
struct Members {
    namespaces: Vec<Weak<Namespace>>,
    outage: Option<RedisError>,
}

impl Feed {
    pub(super) fn join(&self, namespace: &Arc<Namespace>) {
        let mut members = self.members.lock();
        members.namespaces.retain(|known| known.strong_count() > 0);
        members.namespaces.push(Arc::downgrade(namespace));
        if let Some(error) = &members.outage {
            namespace.set_status(Status::CutOff(error.clone()));
        }
        self.joined.notify_one();
    }

    pub fn cut_off(&self, error: RedisError) {
        let previous = self.members.lock().outage.replace(error.clone());
        if previous.as_ref() != Some(&error) {
            error.trace();
        }
        for namespace in self.namespaces() {
            namespace.set_status(Status::CutOff(error.clone()));
        }
    }

    fn namespaces(&self) -> Vec<Arc<Namespace>> {
        let members = self.members.lock();
        members.namespaces.iter().filter_map(Weak::upgrade).collect()
    }

    /// Runs until the connection fails.
    pub async fn follow(&self, server: &Server, master: &Host) -> redis::RedisError {
        // A read that is waiting cannot take on another stream, so a new one needs a new connection.
        loop {
            let reading = pin!(self.read_forever(server, master));
            if let Either::Right((Err(error), _)) =
                select(pin!(self.joined.notified()), reading).await
            {
                return error;
            }
        }
    }

    async fn read_forever(&self, server: &Server, master: &Host) -> RedisResult<Infallible> {
        let mut connection = server.settings.connect(master).await?;
        loop {
            let namespaces = self.namespaces();
            let checks = namespaces.iter().map(|namespace| namespace.check_stream());
            let Ok(heads) = try_join_all(checks).await else {
                // The failed command has ended the session.
                return std::future::pending().await;
            };
            let due = Instant::now() + CHECK_EVERY;
            loop {
                // Not before one read has worked: an ACL may forbid just that.
                let settled = namespaces.iter().all(|namespace| namespace.is_live());
                let unbroken = read(&mut connection, server, &namespaces, settled).await?;
                self.members.lock().outage = None;
                for (namespace, head) in namespaces.iter().zip(&heads) {
                    if namespace.position() >= Some(*head) {
                        namespace.set_status(Status::Live);
                    }
                }
                if !unbroken || Instant::now() >= due {
                    break;
                }
            }
        }
    }
}

/// Reads and applies one batch of messages. Returns whether each followed the one before.
async fn read(
    connection: &mut Connection,
    server: &Server,
    namespaces: &[Arc<Namespace>],
    wait: bool,
) -> RedisResult<bool> {
    // Caches that share a namespace read it from the earliest of their positions.
    let mut streams = BTreeMap::new();
    for namespace in namespaces {
        let position = namespace.position().unwrap_or_default();
        let earliest = streams.entry(&*namespace.stream).or_insert(position);
        *earliest = position.min(*earliest);
    }
    if streams.is_empty() {
        tokio::time::sleep(WAIT).await;
        return Ok(true);
    }
    let mut command = redis::cmd("XREAD");
    command.arg("COUNT").arg(MESSAGES_PER_READ);
    if wait {
        command.arg("BLOCK").arg(WAIT.as_millis() as u64);
    }
    command.arg("STREAMS").arg(Vec::from_iter(streams.keys()));
    command.arg(Vec::from_iter(streams.values().map(Position::to_string)));

    // Redis looks for waits that have run out only ten times a second.
    let limit = WAIT + Duration::from_millis(100) + server.settings.timeout;
    let mut replies = within(limit, connection.send(vec![vec![command]])).await?;
    let reply = replies.pop().unwrap_or(Value::Nil).extract_error()?;
    let mut unbroken = true;
    for stream in reply.as_sequence().unwrap_or_default() {
        let Some([name, entries]) = stream.as_sequence() else {
            continue;
        };
        for namespace in namespaces {
            if message::text(name) == Some(&namespace.stream) {
                unbroken &= namespace.receive(message::decode(entries)).await;
            }
        }
    }
    Ok(unbroken)
}
