//! The connection for commands, from connecting to its first failure.

use std::pin::pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_channel::oneshot;
use parking_lot::Mutex;
use redis::{Cmd, RedisResult, Value};
use tokio::sync::Semaphore;

use super::connection::{Connection, wait_for};
use super::{Outage, errors};

/// The most commands under one deadline.
pub(super) const COMMANDS_PER_TRIP: usize = 512;

/// The most commands of one [`Purpose`] that are on their way. The rest wait here with no deadline
/// running, so a burst of any size is not taken for a slow server.
const COMMANDS_IN_FLIGHT: usize = 4 * COMMANDS_PER_TRIP;

/// Fewer, since each command goes alone and all may pile up behind the slowest master.
const COMMANDS_IN_FLIGHT_TO_A_CLUSTER: usize = COMMANDS_PER_TRIP;

/// How many timeouts a command may spend behind others that are being answered.
const TIMEOUTS_IN_A_QUEUE: u32 = 4;

/// Reads queue apart, so that a hit does not wait for a burst of fills or writes to drain.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Read,
    Other,
}

pub(super) struct Session {
    connection: Connection,
    timeout: Duration,
    in_flight: [Semaphore; 2],
    answered: AtomicU64,
    failed: Mutex<Option<oneshot::Sender<redis::RedisError>>>,
}

impl Session {
    /// The receiver gets the first failure.
    pub fn new(
        connection: Connection,
        timeout: Duration,
    ) -> (Self, oneshot::Receiver<redis::RedisError>) {
        let (failed, failure) = oneshot::channel();
        let most = match connection {
            Connection::Single(_) => COMMANDS_IN_FLIGHT,
            Connection::Cluster(_) => COMMANDS_IN_FLIGHT_TO_A_CLUSTER,
        };
        let in_flight = [most; 2].map(Semaphore::new);
        let failed = Mutex::new(Some(failed));
        (Self { connection, timeout, in_flight, answered: AtomicU64::new(0), failed }, failure)
    }

    /// Makes every command that has not been sent yet fail at once.
    pub fn end(&self, cause: redis::RedisError) {
        self.in_flight.iter().for_each(Semaphore::close);
        if let Some(failed) = self.failed.lock().take() {
            let _ = failed.send(cause);
        }
    }

    /// A refusal ends the session, unless it is `allowed`.
    pub async fn send(
        &self,
        stages: Vec<Vec<Cmd>>,
        purpose: Purpose,
        allowed: fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Outage> {
        let mut replies = Vec::new();
        for trip in trips(stages) {
            let turn = self.in_flight[purpose as usize].acquire_many(count(&trip) as u32);
            let _turn = turn.await.map_err(|_| Outage)?;
            match self.send_trip(trip, allowed).await {
                Ok(more) => replies.extend(more),
                Err(error) => {
                    self.end(error);
                    return Err(Outage);
                }
            }
        }
        Ok(replies)
    }

    async fn send_trip(
        &self,
        stages: Vec<Vec<Cmd>>,
        allowed: fn(&Value) -> bool,
    ) -> RedisResult<Vec<Value>> {
        let mut connection = self.connection.clone();
        let mut sending = pin!(connection.send(stages));
        for _ in 0..TIMEOUTS_IN_A_QUEUE {
            let answered = self.answered.load(Relaxed);
            if let Some(replies) = wait_for(self.timeout, &mut sending).await {
                self.answered.fetch_add(1, Relaxed);
                let replies = replies?;
                let refused = |reply: &&Value| matches!(reply, Value::ServerError(_));
                return match replies.iter().filter(refused).find(|r| !allowed(r)) {
                    Some(Value::ServerError(error)) => Err(error.clone().into()),
                    _ => Ok(replies),
                };
            }
            // A burst of our own making is no reason to give up on Redis.
            if self.answered.load(Relaxed) == answered {
                break;
            }
        }
        Err(errors::timed_out())
    }
}

fn count(stages: &[Vec<Cmd>]) -> usize {
    stages.iter().map(Vec::len).sum()
}

/// Cuts `stages` into round trips of bounded size, in order.
fn trips(stages: Vec<Vec<Cmd>>) -> Vec<Vec<Vec<Cmd>>> {
    if count(&stages) <= COMMANDS_PER_TRIP {
        return vec![stages];
    }
    let mut trips = Vec::new();
    for stage in stages {
        let mut commands = stage.into_iter().peekable();
        while commands.peek().is_some() {
            trips.push(vec![commands.by_ref().take(COMMANDS_PER_TRIP).collect()]);
        }
    }
    trips
}
