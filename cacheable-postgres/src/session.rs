//! One slot's life: passing on its changes, and vouching for them.
//!
//! A mark takes one query, which returns a snapshot, a position in the WAL after all that the snapshot
//! sees, and the catalogs. Once the stream has reached that position, and what the snapshot sees has
//! been passed on, the mark goes back to the sink. There is one at a time, so all who start waiting
//! meanwhile share the next.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cacheable_runtime::Rows;
use cacheable_runtime::feed::{Mark, Sink};
use pgwire_replication::Lsn;
use postgres_protocol::message::backend::Message;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio::{select, task};

use crate::catalog::Catalog;
use crate::control::Control;
use crate::decoder::Decoder;
use crate::pending::{Pattern, Pending, Transaction};
use crate::problem::Result;
use crate::settings::Settings;
use crate::snapshot::{Snapshot, Xid};
use crate::status::Status;
use crate::stream::Stream;

const STATUS_PERIOD: Duration = Duration::from_secs(1);
/// A server that is busy with other tables says how far it has read only when it is asked.
const STATUS_PERIOD_FOR_MARK: Duration = Duration::from_millis(10);
/// The least time between snapshots, so that under load each clears many commits.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// How long a new session waits for open writers, each of which would otherwise empty the cache again.
const WAIT_FOR_WRITERS: Duration = Duration::from_millis(200);

pub(crate) struct Session<'a> {
    sink: &'a Sink,
    settings: &'a Settings,
    status: &'a watch::Sender<Status>,
    control: Control,
    stream: Stream,
    catalog: Catalog,
    decoder: Decoder,
    pending: Pending,
    /// The latest.
    snapshot: Snapshot,
    snapshot_at: Instant,
    pushed_at: Instant,
    status_due: Instant,
    /// The mark that waits for the stream to reach a position.
    waiting: Option<(Mark, Lsn)>,
}

impl<'a> Session<'a> {
    /// The stream's slot must exist, so that nothing is missed after the gap that this reports.
    pub async fn start(
        sink: &'a Sink,
        settings: &'a Settings,
        status: &'a watch::Sender<Status>,
        mut control: Control,
        stream: Stream,
    ) -> Result<Self> {
        control.expect_slot(&stream.slot).await?;
        let catalog = Catalog::new(settings, control.barrier().await?.description)?;
        let (writers, started) = (control.writers().await?, Instant::now());
        let mut snapshot = control.snapshot().await?;
        while !writers.iter().all(|&xid| snapshot.has_ended(xid))
            && started.elapsed() < WAIT_FOR_WRITERS
        {
            sleep(SHORTEST_PAUSE).await;
            snapshot = control.snapshot().await?;
        }
        // A commit from just before the slot is not streamed, and may not be visible yet.
        let (all, mut pending) = (settings.tables.iter().map(|it| it.name), Pending::default());
        for xid in writers.into_iter().filter(|&xid| !snapshot.has_ended(xid)) {
            pending.push(writing(xid, all.clone()));
        }
        sink.gap();
        status.send_replace(Status::streaming(&catalog));
        Ok(Self {
            sink,
            settings,
            status,
            control,
            stream,
            catalog,
            decoder: Decoder::new(),
            pending,
            snapshot,
            snapshot_at: started,
            pushed_at: started,
            status_due: started,
            waiting: None,
        })
    }

    pub async fn run(mut self) -> Result<Infallible> {
        let sink = self.sink;
        // At once, for those who waited for a mark that was lost with the last session.
        self.begin(sink.mark()).await?;
        let mut next_mark = pin!(sink.next_mark());
        loop {
            if !self.pending.is_empty() && self.snapshot_due() <= Instant::now() {
                self.snapshot_at = Instant::now();
                self.snapshot = self.control.snapshot().await?;
            }
            self.pending.release(&self.snapshot, sink);
            if let Some((mark, _)) = self.waiting.take_if(|(_, lsn)| *lsn <= self.stream.position())
            {
                sink.caught_up(mark, self.catalog.covered());
            }
            if self.stream.owes_status || self.status_due <= Instant::now() {
                self.stream.send_status().await?;
                let period =
                    if self.waiting.is_some() { STATUS_PERIOD_FOR_MARK } else { STATUS_PERIOD };
                self.status_due = Instant::now() + period;
            }
            let wake_at = match self.pending.is_empty() {
                true => self.status_due,
                false => self.status_due.min(self.snapshot_due()),
            };
            select! {
                mark = &mut next_mark, if self.waiting.is_none() => {
                    self.begin(mark).await?;
                    next_mark.set(sink.next_mark());
                }
                message = self.stream.receive() => self.take_in(message?).await?,
                () = sleep_until(wake_at) => {}
            }
        }
    }

    /// The longer nothing new has come, the less likely the rest is to appear soon.
    fn snapshot_due(&self) -> Instant {
        let stalled = self.snapshot_at.saturating_duration_since(self.pushed_at);
        self.snapshot_at + (stalled / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    async fn take_in(&mut self, first: Message) -> Result<()> {
        let mut next = Some(first);
        while let Some(message) = next {
            if let Some(data) = self.stream.unwrap(message)?
                && let Some((transaction, end)) = self.decoder.decode(data, &self.catalog)?
            {
                self.stream.advance(end);
                self.pending.push(transaction);
                self.pushed_at = Instant::now();
            }
            next = self.stream.buffered()?;
        }
        // A stream that never runs dry would keep the timers from running.
        task::coop::consume_budget().await;
        Ok(())
    }

    async fn begin(&mut self, mark: Mark) -> Result<()> {
        let barrier = self.control.barrier().await?;
        if !self.catalog.is_described_by(&barrier.description) {
            self.adopt(Catalog::new(self.settings, barrier.description)?).await?;
        }
        self.snapshot = barrier.snapshot;
        self.waiting = Some((mark, barrier.lsn));
        self.status_due = self.status_due.min(Instant::now() + STATUS_PERIOD_FOR_MARK);
        Ok(())
    }

    /// A table that has changed is written whole, now and as each open writer ends: that may have
    /// written to it while it was not published, or have been decoded by the old catalog.
    async fn adopt(&mut self, catalog: Catalog) -> Result<()> {
        let changed = catalog.changed_since(&self.catalog);
        for xid in self.control.writers().await? {
            self.pending.push(writing(xid, changed.iter().copied()));
            self.pushed_at = Instant::now();
        }
        let mut rows = Rows::default();
        changed.iter().for_each(|table| rows.push(table, []));
        self.sink.changed(rows);
        self.decoder.rebind(&catalog);
        self.status.send_replace(Status::streaming(&catalog));
        self.catalog = catalog;
        Ok(())
    }
}

/// A transaction that may have written anything in these tables.
fn writing(xid: Xid, tables: impl Iterator<Item = &'static str>) -> Transaction {
    let mut transaction = Transaction::new(xid);
    tables.for_each(|table| transaction.write(&Arc::from(table), Pattern::new()));
    transaction
}
