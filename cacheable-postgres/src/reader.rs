//! The feed's thread: it holds a session while this process is the reader, and replaces a lost one.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use cacheable_runtime::feed::Sink;
use futures_lite::FutureExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio::{runtime, select};

use crate::catalog::Catalog;
use crate::control::Control;
use crate::problem::{Problem, ProblemKind, Result};
use crate::session::Session;
use crate::settings::Settings;
use crate::status::Status;
use crate::stream::Stream;
use crate::wire::Address;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);
/// How often a thread that does not read asks whether it is still of use.
const IDLE_CHECK: Duration = Duration::from_secs(1);
/// Making a slot takes longer than this only if it waits for something.
const SLOW_SLOT: Duration = Duration::from_secs(1);

pub(crate) struct Reader {
    pub address: Address,
    pub sink: Sink,
    pub status: watch::Sender<Status>,
}

impl Reader {
    pub fn spawn(self, settings: watch::Receiver<Settings>) -> io::Result<()> {
        let (report, started) = mpsc::channel();
        // The runtime is made there, as dropping one inside the caller's own would panic.
        thread::Builder::new().name("cacheable-feed".into()).spawn(move || {
            match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    drop(report);
                    runtime.block_on(self.run(settings));
                }
                Err(error) => drop(report.send(error)),
            }
        })?;
        started.recv().map_or(Ok(()), Err)
    }

    async fn run(self, mut settings: watch::Receiver<Settings>) {
        while !self.sink.is_abandoned() {
            if timeout(IDLE_CHECK, self.sink.until_reader_is(true)).await.is_err() {
                continue;
            }
            let current = settings.borrow_and_update().clone();
            select! {
                never = self.read(&current) => match never {},
                () = self.sink.until_reader_is(false) => {}
                Ok(()) = settings.changed() => {}
            }
            self.status.send_replace(Status::default());
        }
    }

    async fn read(&self, settings: &Settings) -> Infallible {
        let mut pause = FIRST_RETRY;
        loop {
            let began = Instant::now();
            // Invalidating drops the user's values, which can panic.
            let ended = AssertUnwindSafe(self.attempt(settings, began)).catch_unwind().await;
            let Err(problem) =
                ended.unwrap_or_else(|_| Err(Problem::connection("the feed panicked")));
            self.fail(problem, began);
            if began.elapsed() > SLOWEST_RETRY {
                pause = FIRST_RETRY;
            }
            sleep(pause).await;
            pause = SLOWEST_RETRY.min(pause * 2);
        }
    }

    async fn attempt(&self, settings: &Settings, began: Instant) -> Result<Infallible> {
        let mut control = Control::open(&self.address, settings).await?;
        // A slot cannot use a publication that is younger than itself.
        Catalog::new(settings, control.barrier().await?.description)?;
        let explain_delay = async {
            sleep(SLOW_SLOT).await;
            let message = "the feed's slot waits for transactions that were open when it connected; \
                           they are the oldest with a `backend_xid` in `pg_stat_activity`";
            self.fail(Problem::new(ProblemKind::Behind, message), began);
            loop {
                self.sink.keep_reading();
                sleep(SLOW_SLOT).await;
            }
        };
        let stream = async {
            // A server that is making a slot does not notice that its client has gone.
            control.wait_for_writers().await?;
            Stream::open(&self.address, &control.role, &settings.publication).await
        };
        let stream = stream.or(explain_delay).await?;
        Session::start(&self.sink, settings, &self.status, control, stream).await?.run().await
    }

    fn fail(&self, problem: Problem, began: Instant) {
        self.status.send_modify(|status| status.failure = Some((problem, began)));
    }
}
