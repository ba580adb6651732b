//! The way to Redis: one I/O thread, one connection for commands, a deadline and a breaker.
//!
//! Any failure drops the connection. From then on commands fail at once, until the I/O thread has
//! made a new one; no caller ever waits for that.

pub(super) mod commands;
mod connection;
mod reads;
mod url;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use futures_util::future::{Either, select};
use parking_lot::Mutex;
use redis::{Cmd, ErrorKind, RedisResult, Value};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

pub(super) use self::connection::{Connection, within};
pub(super) use self::reads::{CommonKeys, Stored};
pub(super) use self::url::{Host, Settings};
use super::namespace::Subscriber;
use crate::tier::RedisError;

/// The most commands under one deadline.
const COMMANDS_PER_TRIP: usize = 512;

/// How many timeouts a command may spend behind others that are being answered.
const TIMEOUTS_IN_A_QUEUE: u32 = 4;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A connection that fails sooner than this does not reset the pause.
const STEADY_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Server {
    pub settings: Settings,
    pub subscriber: Subscriber,
    io: Handle,
    reads: mpsc::UnboundedSender<reads::Request>,
    session: Mutex<Option<Arc<Session>>>,
}

/// The time from connecting to the first failure.
struct Session {
    connection: Connection,
    last_reply: Mutex<Instant>,
    failed: Mutex<Option<oneshot::Sender<redis::RedisError>>>,
}

/// Redis did not do as asked. The cause has been passed to every namespace.
pub(super) struct Outage;

impl Server {
    /// Starts the I/O thread, which runs until the returned sender is dropped.
    pub fn start(url: &str) -> Result<(Arc<Self>, oneshot::Sender<()>), RedisError> {
        let settings = Settings::parse(url)?;
        settings.check_tls()?;
        let no_thread = |error| RedisError::Setup(format!("cannot start the I/O thread: {error}"));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(4)
            .thread_name("cacheable-redis")
            .build()
            .map_err(no_thread)?;
        let (reads, requests) = mpsc::unbounded_channel();
        let server = Arc::new(Self {
            settings,
            subscriber: Subscriber::default(),
            io: runtime.handle().clone(),
            reads,
            session: Mutex::default(),
        });
        runtime.spawn(server.clone().stay_connected());
        runtime.spawn(server.clone().serve_reads(requests));
        let (stop, stopped) = oneshot::channel();
        std::thread::Builder::new()
            .name("cacheable-redis".into())
            .spawn(move || runtime.block_on(stopped))
            .map_err(no_thread)?;
        Ok((server, stop))
    }

    /// Runs `work` on the I/O thread, to its end.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.io.spawn(work);
    }

    /// Like [`Self::spawn`], with a result that any executor can await. `None` is a panic.
    pub fn run<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Option<T>> + Send + Sync + use<T, F> {
        // Tokio's own channels would hang a sync caller that blocks a task with no budget left.
        let (reply, result) = oneshot::channel();
        self.spawn(async move { drop(reply.send(work.await)) });
        async move { result.await.ok() }
    }

    /// Sends `stages`, each taking effect before the next. Only for the I/O thread.
    pub async fn send(&self, stages: Vec<Vec<Cmd>>) -> Result<Vec<Value>, Outage> {
        self.send_allowing(stages, |_| false).await
    }

    /// Like [`Self::send`], but a refusal for lack of memory is a reply and not a failure.
    pub async fn send_if_room(&self, stages: Vec<Vec<Cmd>>) -> Result<Vec<Value>, Outage> {
        self.send_allowing(stages, commands::is_out_of_memory).await
    }

    async fn send_allowing(
        &self,
        stages: Vec<Vec<Cmd>>,
        allowed: fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Outage> {
        let session = self.session.lock().clone().ok_or(Outage)?;
        let mut replies = Vec::new();
        for trip in trips(stages) {
            match session.send(trip, self.settings.timeout, allowed).await {
                Ok(more) => replies.extend(more),
                Err(error) => {
                    if let Some(failed) = session.failed.lock().take() {
                        *self.session.lock() = None;
                        let _ = failed.send(error);
                    }
                    return Err(Outage);
                }
            }
        }
        Ok(replies)
    }

    async fn stay_connected(self: Arc<Self>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let error = self.run_session().await.unwrap_or_else(|error| error);
            if let Some(session) = self.session.lock().take() {
                session.failed.lock().take();
            }
            self.subscriber.cut_off(self.explain(&error));
            if began.elapsed() > STEADY_AFTER {
                pause = FIRST_PAUSE;
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Returns what ended the session, or as `Err` what kept it from starting.
    async fn run_session(&self) -> RedisResult<redis::RedisError> {
        let master = self.settings.find_master().await?;
        let (failed, failure) = oneshot::channel();
        let session = Session {
            connection: self.settings.connect(&master).await?,
            last_reply: Mutex::new(Instant::now()),
            failed: Mutex::new(Some(failed)),
        };
        // In a Cluster this reaches every master, so that a dead one is not found by a caller.
        let ping = vec![vec![redis::cmd("PING")]];
        session.send(ping, self.settings.timeout, |_| false).await?;
        *self.session.lock() = Some(Arc::new(session));

        let following = pin!(self.subscriber.follow(self, &master));
        let replaced = pin!(self.settings.master_replaced(&master));
        Ok(match select(failure, select(following, replaced)).await {
            Either::Left((error, _)) => error.unwrap_or_else(|_| connection::timed_out()),
            Either::Right((Either::Left((error, _)), _)) => error,
            Either::Right(_) => (ErrorKind::Client, "Sentinel named a new master").into(),
        })
    }

    fn explain(&self, error: &redis::RedisError) -> RedisError {
        let mut cause = error.to_string();
        let about_login = error.kind() == ErrorKind::AuthenticationFailed
            || matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM"))
            || ["NOAUTH", "WRONGPASS", "AuthenticationFailed", "ACL failure", "The user executing"]
                .iter()
                .any(|sign| cause.contains(sign));
        // A server that does not know a command repeats its arguments.
        for password in self.settings.passwords() {
            cause = cause.replace(password, "***");
        }
        let cause = format!("{}: {cause}", self.settings.address());
        if about_login { RedisError::Denied(cause) } else { RedisError::Unavailable(cause) }
    }
}

impl Session {
    async fn send(
        &self,
        stages: Vec<Vec<Cmd>>,
        timeout: Duration,
        allowed: fn(&Value) -> bool,
    ) -> RedisResult<Vec<Value>> {
        let mut connection = self.connection.clone();
        let mut sending = pin!(connection.send(stages));
        for _ in 0..TIMEOUTS_IN_A_QUEUE {
            if let Ok(replies) = tokio::time::timeout(timeout, &mut sending).await {
                *self.last_reply.lock() = Instant::now();
                let replies = replies?;
                let refused = |reply: &&Value| matches!(reply, Value::ServerError(_));
                return match replies.iter().filter(refused).find(|r| !allowed(r)) {
                    Some(Value::ServerError(error)) => Err(error.clone().into()),
                    _ => Ok(replies),
                };
            }
            // A burst of our own making is no reason to give up on Redis.
            if self.last_reply.lock().elapsed() >= timeout {
                break;
            }
        }
        Err(connection::timed_out())
    }
}

/// Cuts `stages` into round trips of bounded size, in order.
fn trips(stages: Vec<Vec<Cmd>>) -> Vec<Vec<Vec<Cmd>>> {
    if stages.iter().map(Vec::len).sum::<usize>() <= COMMANDS_PER_TRIP {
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
