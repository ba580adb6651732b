//! Keeps a [`DirectReader`] open for each Tokio runtime that reads, for as long as a session lasts.
//! No caller waits for one to connect.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_channel::{mpsc, oneshot};
use futures_lite::FutureExt;
use futures_util::StreamExt;
use parking_lot::Mutex;
use redis::Client;
use tokio::runtime::{Handle, Id};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connection::{self, untimed, wait_for};
use super::direct::DirectReader;
use super::url::{Host, Settings, Topology};

const MOST_RUNTIMES: usize = 16;

/// Also comes before the first attempt, so that a runtime made for one call costs no connection.
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// Where readers keep stalling, as on a slow link or a blocked runtime, they are seldom tried.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A reader that closes sooner than this does not reset the pause.
const STEADY_AFTER: Duration = Duration::from_secs(1);

const LONGEST_STALL: Duration = Duration::from_millis(25);

pub(super) struct Runtimes {
    state: Mutex<State>,
    /// Only its own runtime can close a connection, so an idle one's outlasts the session.
    connections: Arc<Semaphore>,
}

#[derive(Default)]
struct State {
    readers: Vec<(Id, Option<Arc<DirectReader>>)>,
    newcomers: Option<mpsc::UnboundedSender<Handle>>,
}

enum Opened {
    Reader(Arc<DirectReader>),
    Failed,
    NoIoDriver,
}

impl Default for Runtimes {
    fn default() -> Self {
        Self { state: Mutex::default(), connections: Arc::new(Semaphore::new(MOST_RUNTIMES)) }
    }
}

impl Runtimes {
    /// The runtime's reader, if it has one now. Asking is what gets it one.
    pub fn reader(&self, runtime: Handle) -> Option<Arc<DirectReader>> {
        let (id, mut state) = (runtime.id(), self.state.lock());
        if let Some((_, reader)) = state.readers.iter().find(|(known, _)| *known == id) {
            return reader.clone();
        }
        if state.readers.len() < MOST_RUNTIMES {
            state.newcomers.as_ref()?.unbounded_send(runtime).ok()?;
            state.readers.push((id, None));
        }
        None
    }

    /// Never returns. Dropping it closes every reader.
    pub async fn keep_connected<T>(&self, settings: &Settings, master: &Host) -> T {
        // The Cluster client needs a timer, and a connection to each node.
        if settings.direct_reads && !matches!(settings.topology, Topology::Cluster) {
            let (newcomers, runtimes) = mpsc::unbounded();
            self.state.lock().newcomers = Some(newcomers);
            let _close_all = CloseAll(self);
            let serve = |runtime| self.serve(runtime, settings, master);
            runtimes.for_each_concurrent(None, serve).await;
        }
        pending().await
    }

    async fn serve(&self, runtime: Handle, settings: &Settings, master: &Host) {
        // A runtime drops its tasks as it shuts down.
        let (_serving, served) = oneshot::channel::<()>();
        let shut_down = async { drop(runtime.spawn(served).await) };
        shut_down.or(self.reopen(&runtime, settings, master)).await;
        self.replace(runtime.id(), None);
        self.state.lock().readers.retain(|(id, _)| *id != runtime.id());
    }

    async fn reopen(&self, runtime: &Handle, settings: &Settings, master: &Host) {
        let mut pause = FIRST_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            let reader = match self.open(runtime, settings, master).await {
                Some(Opened::Reader(reader)) => reader,
                Some(Opened::NoIoDriver) => return pending().await,
                Some(Opened::Failed) | None => continue,
            };
            let opened = Instant::now();
            self.replace(runtime.id(), Some(reader.clone()));
            // This much is added to a caller's deadline, at most twice.
            let stall = LONGEST_STALL.min(settings.timeout / 10);
            reader.closed().or(reader.stalled(stall)).await;
            self.replace(runtime.id(), None);
            if opened.elapsed() > STEADY_AFTER {
                pause = FIRST_PAUSE;
            }
        }
    }

    async fn open(&self, runtime: &Handle, settings: &Settings, master: &Host) -> Option<Opened> {
        // Waits for a runtime that is not running, which would only pile up attempts.
        runtime.spawn(async {}).await.ok()?;
        let permit = self.connections.clone().acquire_owned().await.ok()?;
        let credentials = settings.credentials.recent(settings.connect_timeout()).await.ok()?;
        let client = settings.client(master, &credentials).ok()?;
        let (reply, opened) = oneshot::channel();
        runtime.spawn(connect(client, permit, reply));
        wait_for(settings.connect_timeout(), opened).await?.ok()
    }

    fn replace(&self, runtime: Id, new: Option<Arc<DirectReader>>) {
        let mut state = self.state.lock();
        let slot = state.readers.iter_mut().find(|(id, _)| *id == runtime);
        let old = slot.and_then(|(_, reader)| std::mem::replace(reader, new));
        drop(state);
        old.inspect(|reader| reader.close());
    }
}

/// Runs on the callers' runtime, and keeps the permit for as long as the connection is open.
async fn connect(
    client: Client,
    _permit: OwnedSemaphorePermit,
    mut reply: oneshot::Sender<Opened>,
) {
    let (in_use, unused) = oneshot::channel();
    let connecting = async {
        // Tokio has no other way than a panic to say that a runtime has no I/O driver.
        match AssertUnwindSafe(connection::open(&client, untimed())).catch_unwind().await {
            Ok(Ok(connection)) => Opened::Reader(Arc::new(DirectReader::new(connection, in_use))),
            Ok(Err(_)) => Opened::Failed,
            Err(_) => Opened::NoIoDriver,
        }
    };
    let given_up = async {
        reply.cancellation().await;
        Opened::Failed
    };
    let opened = given_up.or(connecting).await;
    drop(reply.send(opened));
    let _ = unused.await;
}

struct CloseAll<'a>(&'a Runtimes);

impl Drop for CloseAll<'_> {
    fn drop(&mut self) {
        let state = std::mem::take(&mut *self.0.state.lock());
        state
            .readers
            .into_iter()
            .filter_map(|(_, reader)| reader)
            .for_each(|reader| reader.close());
    }
}
