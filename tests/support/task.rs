//! Futures that the test polls itself, so that it decides every interleaving.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

/// A call in progress. Like a real executor it polls only when woken, so a lost wake-up shows as a
/// call that never ends. Dropping it cancels the call.
pub struct Task<'a, T> {
    future: Option<Pin<Box<dyn Future<Output = T> + 'a>>>,
    output: Option<T>,
    woken: Arc<Woken>,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

impl<'a, T> Task<'a, T> {
    /// A call that has not been polled yet.
    pub fn new(future: impl Future<Output = T> + 'a) -> Self {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        Self { future: Some(Box::pin(future)), output: None, woken }
    }

    /// Runs `future` until it has to wait.
    pub fn start(future: impl Future<Output = T> + 'a) -> Self {
        let mut task = Self::new(future);
        task.run();
        task
    }

    /// Polls the call once if it is awake, and tells whether it was.
    pub fn poll_if_woken(&mut self) -> bool {
        let Some(future) = self.future.as_mut().filter(|_| self.woken.0.swap(false, SeqCst)) else {
            return false;
        };
        let waker = Waker::from(self.woken.clone());
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            (self.future, self.output) = (None, Some(output));
        }
        true
    }

    /// Runs the call for as long as it is awake, and tells whether it was polled at all.
    pub fn run(&mut self) -> bool {
        let polled = self.poll_if_woken();
        while self.poll_if_woken() {}
        polled
    }

    pub fn has_ended(&self) -> bool {
        self.future.is_none()
    }

    /// Runs the call as far as it goes, and tells whether it ended.
    pub fn is_done(&mut self) -> bool {
        self.run();
        self.has_ended()
    }

    /// The answer of a call that has nothing left to wait for.
    #[track_caller]
    pub fn finish(mut self) -> T {
        self.run();
        self.output.expect("the call is still waiting")
    }
}

/// The answer of a call that must not wait.
#[track_caller]
pub fn now<T>(future: impl Future<Output = T>) -> T {
    Task::start(future).finish()
}

/// Runs `tasks` until none of them is awake.
pub fn settle<T>(tasks: &mut [Task<'_, T>]) {
    while tasks.iter_mut().map(Task::run).filter(|polled| *polled).count() > 0 {}
}
