use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Waker};

use super::eventually;

/// Holds bodies in mid-flight until the test lets them go. Starts closed; clones share it.
///
/// Arrivals are numbered from 1, so that a test can choose which of several loads ends first.
#[derive(Clone, Default)]
pub struct Gate(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    open: bool,
    arrivals: u64,
    released: Vec<u64>,
    waiting: Vec<Waker>,
}

impl Gate {
    pub fn opened() -> Self {
        let gate = Self::default();
        gate.open();
        gate
    }

    /// Waits to be let through, and returns the number of this arrival.
    pub async fn pass(&self) -> u64 {
        let number = {
            let mut state = self.state();
            state.arrivals += 1;
            state.arrivals
        };
        poll_fn(|context| {
            let mut state = self.state();
            if state.open || state.released.contains(&number) {
                return Poll::Ready(number);
            }
            state.waiting.push(context.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// [`Gate::pass`] for a sync body.
    pub fn pass_blocking(&self) -> u64 {
        futures::executor::block_on(self.pass())
    }

    /// Lets everyone through, now and later.
    pub fn open(&self) {
        self.change(|state| state.open = true);
    }

    /// Holds later arrivals again.
    pub fn close(&self) {
        self.change(|state| {
            if std::mem::take(&mut state.open) {
                state.released = (1..=state.arrivals).collect();
            }
        });
    }

    /// Lets one arrival through, whether or not it has come yet.
    pub fn release(&self, arrival: u64) {
        self.change(|state| state.released.push(arrival));
    }

    /// How many have reached the gate so far, including those that passed.
    pub fn arrivals(&self) -> u64 {
        self.state().arrivals
    }

    /// Blocks until at least `count` have reached the gate.
    #[track_caller]
    pub fn wait_for_arrivals(&self, count: u64) {
        eventually("the bodies reach the gate", || self.arrivals() >= count);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}
