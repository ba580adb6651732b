//! The cap on concurrent loads, with its bounded queue.

use event_listener::Event;

use crate::sync::Mutex;
use crate::time::{Clock, Nanos};

pub(super) struct Slots {
    max_queued: usize,
    max_wait: Nanos,
    state: Mutex<State>,
    freed: Event,
}

struct State {
    free: usize,
    queued: usize,
}

/// A place among the running loads or, until `is_running`, in the queue.
pub(super) struct Slot<'a> {
    slots: &'a Slots,
    is_running: bool,
}

impl Slots {
    pub fn new(count: usize, max_queued: usize, max_wait: Nanos) -> Self {
        Self {
            max_queued,
            max_wait,
            state: Mutex::new(State { free: count, queued: 0 }),
            freed: Event::new(),
        }
    }

    pub async fn acquire(&self, clock: &Clock) -> Option<Slot<'_>> {
        let deadline = clock.after(self.max_wait);
        let (mut slot, mut freed) = {
            let mut state = self.state.lock();
            // Free slots go to those already queued first.
            if state.free > state.queued {
                state.free -= 1;
                return Some(Slot { slots: self, is_running: true });
            }
            if state.queued - state.free >= self.max_queued {
                return None;
            }
            state.queued += 1;
            (Slot { slots: self, is_running: false }, self.freed.listen())
        };
        loop {
            clock.before(deadline, freed).await?;
            let mut state = self.state.lock();
            if state.free > 0 {
                state.free -= 1;
                state.queued -= 1;
                slot.is_running = true;
                return Some(slot);
            }
            freed = self.freed.listen();
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = self.slots.state.lock();
        match self.is_running {
            true => state.free += 1,
            false => state.queued -= 1,
        }
        let due = state.free.min(state.queued);
        drop(state);
        if due > 0 {
            self.slots.freed.notify(due);
        }
    }
}
