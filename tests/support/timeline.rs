//! Simulated time for a whole scene: the cache's clock, its queries and its callers' deadlines.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::Duration;

use cacheable_runtime::ManualClock;
use futures::future::{Either, select};

use super::{Task, settle};

/// Counts in milliseconds. Clones share the time.
#[derive(Clone, Default)]
pub struct Timeline {
    pub clock: ManualClock,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    now: u64,
    sleepers: BTreeMap<u64, Vec<Waker>>,
}

impl Timeline {
    pub fn now(&self) -> u64 {
        self.state.lock().unwrap().now
    }

    pub async fn sleep(&self, millis: u64) {
        let until = self.now().saturating_add(millis);
        poll_fn(|context| {
            let mut state = self.state.lock().unwrap();
            if state.now >= until {
                return Poll::Ready(());
            }
            state.sleepers.entry(until).or_default().push(context.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Cancels `call` if it takes longer.
    pub async fn within<T>(&self, millis: u64, call: impl Future<Output = T>) -> Option<T> {
        match select(pin!(call), pin!(self.sleep(millis))).await {
            Either::Left((answer, _)) => Some(answer),
            Either::Right(_) => None,
        }
    }

    /// Starts `call` after `delay`, and returns its answer and how long it took.
    pub async fn after<T>(&self, delay: u64, call: impl Future<Output = T>) -> (T, u64) {
        self.sleep(delay).await;
        let start = self.now();
        (call.await, self.now() - start)
    }

    /// Runs each call as a task of its own, and lets time pass until all have ended.
    #[track_caller]
    pub fn run<F: Future>(&self, calls: impl IntoIterator<Item = F>) -> Vec<F::Output> {
        let mut tasks: Vec<_> = calls.into_iter().map(Task::new).collect();
        let hung_at = self.now() + 100_000;
        loop {
            settle(&mut tasks);
            if tasks.iter().all(Task::has_ended) {
                return tasks.into_iter().map(Task::finish).collect();
            }
            assert!(self.now() < hung_at, "the calls hang");
            self.tick();
        }
    }

    /// Runs one call, and returns its answer and how long it took.
    #[track_caller]
    pub fn time<T>(&self, call: impl Future<Output = T>) -> (T, u64) {
        self.run([self.after(0, call)]).remove(0)
    }

    fn tick(&self) {
        self.clock.advance(Duration::from_millis(1));
        let mut state = self.state.lock().unwrap();
        let now = state.now + 1;
        state.now = now;
        state.sleepers.remove(&now).into_iter().flatten().for_each(Waker::wake);
    }
}
