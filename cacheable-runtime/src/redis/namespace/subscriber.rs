//! Follows the streams of all namespaces on one connection, and applies other nodes' writes.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::{Either, FutureExt, select, try_join_all};
use parking_lot::Mutex;
use redis::{RedisResult, Value};
use tokio::sync::Notify;

use super::{Namespace, Status};
use crate::redis::format::message::{self, Position};
use crate::redis::server::{Connection, Host, Server, within};
use crate::tier::RedisError;

/// How long a read waits for a message. Silence for this long plus the timeout is an outage.
const WAIT: Duration = Duration::from_millis(500);

const NUDGE_AFTER: Duration = Duration::from_millis(120);

/// How often a stream is checked for having been flushed or rolled back.
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) const MESSAGES_PER_READ: usize = 2_000;

#[derive(Default)]
pub(crate) struct Subscriber {
    members: Mutex<Members>,
    joined: Notify,
}

#[derive(Default)]
struct Members {
    namespaces: Vec<Weak<Namespace>>,
    outage: Option<RedisError>,
}

impl Subscriber {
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

    #[cfg_attr(not(feature = "tracing"), allow(unused_variables))]
    fn end_outage(&self, server: &Server) {
        let outage = self.members.lock().outage.take();
        #[cfg(feature = "tracing")]
        if outage.is_some() {
            tracing::info!("Redis is back ({})", server.settings.address());
        }
    }

    fn namespaces(&self) -> Vec<Arc<Namespace>> {
        let members = self.members.lock();
        members.namespaces.iter().filter_map(Weak::upgrade).collect()
    }

    /// Runs until the connection fails.
    pub async fn follow(&self, server: &Server, master: &Host) -> redis::RedisError {
        loop {
            if let Err(error) = self.follow_until_joined(server, master).await {
                return error;
            }
        }
    }

    /// A read that is waiting cannot take on another stream, so a new one needs a new connection.
    async fn follow_until_joined(&self, server: &Server, master: &Host) -> RedisResult<()> {
        let mut connection = server.settings.connect(master).await?;
        loop {
            self.joined.notified().now_or_never();
            let namespaces = self.namespaces();
            if namespaces.is_empty() {
                self.end_outage(server);
                self.joined.notified().await;
                continue;
            }
            let checks = namespaces.iter().map(|namespace| namespace.check_stream());
            let Ok(ends) = try_join_all(checks).await else {
                // The failed command has ended the session.
                return std::future::pending().await;
            };
            // The first read cannot be interrupted, so a run of new Caches starves no old one.
            let (due, mut wait) = (Instant::now() + CHECK_EVERY, false);
            loop {
                let reading = pin!(read(&mut connection, server, &namespaces, wait));
                let unbroken = if wait {
                    match select(reading, pin!(self.joined.notified())).await {
                        Either::Left((unbroken, _)) => unbroken?,
                        Either::Right(_) => return Ok(()),
                    }
                } else {
                    reading.await?
                };
                self.end_outage(server);
                for (namespace, end) in namespaces.iter().zip(&ends) {
                    if namespace.position() >= Some(*end) {
                        namespace.set_status(Status::Live);
                    }
                }
                if !unbroken || Instant::now() >= due {
                    break;
                }
                wait = namespaces.iter().all(|namespace| namespace.is_live());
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
    let mut command = redis::cmd("XREAD");
    command.arg("COUNT").arg(MESSAGES_PER_READ);
    if wait {
        command.arg("BLOCK").arg(WAIT.as_millis() as u64);
    }
    command.arg("STREAMS").arg(Vec::from_iter(streams.keys()));
    command.arg(Vec::from_iter(streams.values().map(Position::to_string)));

    // An idle Redis may look for waits that have run out only once a second, but any command makes it.
    let nudge = async {
        tokio::time::sleep(WAIT + NUDGE_AFTER).await;
        // By its key this goes to the same master in a Cluster.
        let _ =
            server.send(vec![vec![redis::cmd("TYPE").arg(&namespaces[0].stream).clone()]]).await;
        std::future::pending().await
    };
    let reading = pin!(within(
        WAIT + NUDGE_AFTER + server.settings.timeout,
        connection.send(vec![vec![command]])
    ));
    let mut replies = match select(reading, pin!(nudge)).await {
        Either::Left((replies, _)) | Either::Right((replies, _)) => replies?,
    };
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
