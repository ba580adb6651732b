//! Reads on a connection that the caller's own Tokio runtime drives, which saves waking the I/O
//! thread and being woken by it.
//!
//! That runtime may be blocked, have no timer, or shut down, so nothing here is relied on. The I/O
//! thread closes a reader that stops answering, and its callers then ask the I/O thread. A read
//! changes nothing, so sending it twice is harmless.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use futures_channel::oneshot;
use parking_lot::Mutex;
use redis::Cmd;
use redis::aio::MultiplexedConnection;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::batch::{self, Batch, CommonKeys, REQUESTS_PER_BATCH, Request, Seen};
use super::connection::send_together;

pub(super) struct DirectReader {
    runtime: Handle,
    connection: MultiplexedConnection,
    next_batch: Mutex<Vec<Request>>,
    callers: AtomicUsize,
    first_caller: Notify,
    answers: AtomicUsize,
    is_closed: AtomicBool,
    closing: Notify,
    _in_use: oneshot::Sender<()>,
}

impl DirectReader {
    /// For the runtime that this is called on. `in_use` is dropped with the connection.
    pub fn new(connection: MultiplexedConnection, in_use: oneshot::Sender<()>) -> Self {
        Self {
            runtime: Handle::current(),
            connection,
            next_batch: Mutex::default(),
            callers: AtomicUsize::new(0),
            first_caller: Notify::new(),
            answers: AtomicUsize::new(0),
            is_closed: AtomicBool::new(false),
            closing: Notify::new(),
            _in_use: in_use,
        }
    }

    /// It has no deadline, so wait for [`Self::closed`] as well.
    pub async fn read(
        self: &Arc<Self>,
        common_keys: &CommonKeys,
        keys: &Arc<[String]>,
    ) -> Option<Seen> {
        let is_alone = self.callers.fetch_add(1, SeqCst) == 0;
        let _caller = Caller(&self.callers);
        if is_alone {
            self.first_caller.notify_one();
            // Boxed, or every call's future would be as large as this one.
            return Box::pin(self.send(batch::plain_commands(common_keys, keys))).await;
        }
        let (reply, seen) = oneshot::channel();
        self.add_to_batch(Request { common_keys: common_keys.clone(), keys: keys.clone(), reply });
        seen.await.ok()
    }

    /// A task sends each batch, so that no caller depends on another being polled.
    fn add_to_batch(self: &Arc<Self>, request: Request) {
        let mut next = self.next_batch.lock();
        next.push(request);
        if next.len() >= REQUESTS_PER_BATCH {
            let full = mem::replace(&mut *next, Vec::with_capacity(REQUESTS_PER_BATCH));
            drop(next);
            self.runtime.spawn(self.clone().answer(full));
        } else if next.len() == 1 {
            drop(next);
            let this = self.clone();
            self.runtime.spawn(async move {
                // Lets the other tasks that are ready join in.
                tokio::task::yield_now().await;
                let requests = mem::take(&mut *this.next_batch.lock());
                if !requests.is_empty() {
                    this.answer(requests).await;
                }
            });
        }
    }

    async fn answer(self: Arc<Self>, requests: Vec<Request>) {
        let batch = Batch::new(requests);
        let commands = batch::plain_commands(&batch.common_keys(), &batch.keys());
        let seen = futures_lite::future::or(self.send(commands), async {
            // A frozen server must not keep this task, and with it the connection.
            self.closed().await;
            None
        });
        if let Some(seen) = seen.await {
            batch.answer(seen);
        }
    }

    async fn send(&self, commands: Vec<Cmd>) -> Option<Seen> {
        let replies = send_together(&mut self.connection.clone(), commands).await.ok()?;
        self.answers.fetch_add(1, SeqCst);
        Seen::of_plain(replies)
    }

    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.closing.notify_waiters();
    }

    pub async fn closed(&self) {
        let closing = self.closing.notified();
        if !self.is_closed.load(SeqCst) {
            closing.await;
        }
    }

    /// Returns once callers have waited for `limit` with no answer at all. For the I/O thread.
    pub async fn stalled(&self, limit: Duration) {
        let has_callers = || self.callers.load(SeqCst) > 0;
        loop {
            if !has_callers() {
                self.first_caller.notified().await;
            }
            let (answers, had_callers) = (self.answers.load(SeqCst), has_callers());
            tokio::time::sleep(limit).await;
            if had_callers && has_callers() && self.answers.load(SeqCst) == answers {
                return;
            }
        }
    }
}

/// Counts a caller out, even if it is cancelled.
struct Caller<'a>(&'a AtomicUsize);

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
