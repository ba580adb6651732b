//! Tells a future that is waiting for something from one that nobody is polling.

use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use super::Wakeups;
use crate::time::Nanos;

/// What others can see of a future's polls.
#[derive(Default)]
pub(crate) struct Progress(Mutex<State>);

#[derive(Default)]
struct State {
    polls: u64,
    /// `None` while the future runs.
    waker: Option<Waker>,
}

impl Progress {
    /// Wraps each poll of the future.
    pub fn track<T>(&self, waker: &Waker, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        let last = {
            let mut state = self.0.lock();
            state.polls += 1;
            state.waker.take()
        };
        let polled = poll();
        if polled.is_pending() {
            let waker = last.filter(|last| last.will_wake(waker)).unwrap_or_else(|| waker.clone());
            self.0.lock().waker = Some(waker);
        }
        polled
    }
}

/// Watches one future. Without a `Progress` it stands for a thread, which always goes on.
#[derive(Clone, Default)]
pub(crate) struct Probe {
    progress: Option<Arc<Progress>>,
    /// How often the future had been polled when it was last woken from here, and when that was.
    sent: Option<(u64, Nanos)>,
}

impl Probe {
    #[inline]
    pub fn new(progress: Option<Arc<Progress>>) -> Self {
        Self { progress, sent: None }
    }

    /// Wakes the future, unless it is running or has yet to answer the last time.
    pub fn send(&mut self, now: Nanos, wakeups: &mut Wakeups) {
        let Some(progress) = &self.progress else { return };
        let state = progress.0.lock();
        if let Some(waker) = &state.waker
            && self.sent.is_none_or(|(polls, _)| polls != state.polls)
        {
            self.sent = Some((state.polls, now));
            wakeups.push(waker.clone());
        }
    }

    /// Whether the future has gone unpolled for `grace` since it was woken from here.
    pub fn is_stalled(&self, grace: Nanos, now: Nanos) -> bool {
        let sent = self.progress.as_ref().zip(self.sent);
        sent.is_some_and(|(progress, (polls, at))| {
            now >= at + grace && progress.0.lock().polls == polls
        })
    }
}
