//! The way to Redis: one I/O thread, one connection for commands, a deadline and a breaker.
//!
//! Any failure drops the connection. From then on commands fail at once, until the I/O thread has
//! made a new one; no caller ever waits for that. Reads may take a shorter way, in [`direct`].

mod batch;
mod cluster;
pub(super) mod commands;
mod connection;
mod credentials;
mod direct;
mod errors;
mod reads;
mod runtimes;
mod sentinel;
mod session;
mod url;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use futures_lite::FutureExt;
use parking_lot::Mutex;
use redis::{Cmd, ErrorKind, RedisResult, Value};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

pub(super) use self::batch::{CommonKeys, Stored};
pub(super) use self::connection::{Connection, within};
pub use self::credentials::RedisCredentials;
use self::runtimes::Runtimes;
use self::session::{Purpose, Session};
pub(super) use self::url::{Host, Settings};
use super::namespace::Subscriber;
use crate::tier::RedisError;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A connection that fails sooner than this does not reset the pause.
const STEADY_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Server {
    pub settings: Settings,
    pub subscriber: Subscriber,
    io: Handle,
    reads: mpsc::UnboundedSender<batch::Request>,
    runtimes: Runtimes,
    session: Mutex<Option<Arc<Session>>>,
}

/// Redis did not do as asked. The cause has been passed to every namespace.
pub(super) struct Outage;

impl Server {
    /// Starts the I/O thread, which runs until the returned sender is dropped.
    pub fn start(settings: Settings) -> Result<(Arc<Self>, oneshot::Sender<()>), RedisError> {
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
            runtimes: Runtimes::default(),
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
        self.session()?.send(stages, Purpose::Other, |_| false).await
    }

    /// Like [`Self::send`], but a refusal for lack of memory is a reply and not a failure.
    pub async fn send_if_room(&self, stages: Vec<Vec<Cmd>>) -> Result<Vec<Value>, Outage> {
        self.session()?.send(stages, Purpose::Other, commands::is_out_of_memory).await
    }

    fn session(&self) -> Result<Arc<Session>, Outage> {
        self.session.lock().clone().ok_or(Outage)
    }

    async fn stay_connected(self: Arc<Self>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let error = self.run_session().await.unwrap_or_else(|error| error);
            if let Some(session) = self.session.lock().take() {
                session.end(error.clone());
            }
            self.subscriber.cut_off(errors::explain(&error, &self.settings));
            if began.elapsed() > STEADY_AFTER {
                pause = FIRST_PAUSE;
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Returns what ended the session, or as `Err` what kept it from starting.
    async fn run_session(&self) -> RedisResult<redis::RedisError> {
        let settings = &self.settings;
        settings.credentials.renew(settings.connect_timeout()).await?;
        let master = settings.find_master().await?;
        let mut connection = settings.connect(&master).await?;
        within(settings.timeout, connection.check()).await?;
        let (session, failure) = Session::new(connection, settings.timeout);
        *self.session.lock() = Some(Arc::new(session));

        let failure = async { failure.await.unwrap_or_else(|_| errors::timed_out()) };
        let replaced = async {
            settings.master_replaced(&master).await;
            (ErrorKind::Client, "Sentinel named a new master").into()
        };
        let following = self.subscriber.follow(self, &master);
        let direct_reads = self.runtimes.keep_connected(settings, &master);
        Ok(failure.or(following).or(replaced).or(direct_reads).await)
    }
}
