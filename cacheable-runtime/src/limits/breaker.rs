//! The circuit breaker.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::time::{Clock, Nanos, SECOND};

/// A probe that hangs holds up the next one for this long, or for the cooldown if that is longer.
const PROBE_PATIENCE: Nanos = 10 * SECOND;

pub(super) struct Breaker {
    clock: Clock,
    threshold: u32,
    cooldown: Nanos,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures_in_a_row: u32,
    /// While the breaker is open, when it next lets a probe through.
    probe_at: Option<Nanos>,
    /// Changes when the breaker opens or closes, so that loads which began before do not count.
    generation: u64,
}

/// One load that the breaker let through. Dropping it reports how the load went.
pub(super) struct Pass {
    breaker: Arc<Breaker>,
    generation: u64,
    /// For a probe, the time until which it holds up the next one.
    probing_until: Option<Nanos>,
    pub succeeded: Option<bool>,
}

impl Breaker {
    pub fn new(threshold: u32, cooldown: Nanos, clock: &Clock) -> Arc<Self> {
        Arc::new(Self { clock: clock.clone(), threshold, cooldown, state: Mutex::default() })
    }

    pub fn refuses(&self, now: Nanos) -> bool {
        self.state.lock().probe_at.is_some_and(|probe_at| now < probe_at)
    }

    pub fn pass(self: &Arc<Self>) -> Option<Pass> {
        let (mut state, now) = (self.state.lock(), self.clock.now());
        match state.probe_at {
            Some(probe_at) if now < probe_at => return None,
            Some(_) => state.probe_at = Some(now.saturating_add(self.cooldown.max(PROBE_PATIENCE))),
            None => {}
        }
        Some(Pass {
            breaker: Arc::clone(self),
            generation: state.generation,
            probing_until: state.probe_at,
            succeeded: None,
        })
    }
}

impl State {
    fn begin_generation(&mut self, probe_at: Option<Nanos>) {
        *self = Self { failures_in_a_row: 0, probe_at, generation: self.generation + 1 };
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let Breaker { clock, threshold, cooldown, state } = &*self.breaker;
        let (mut state, now) = (state.lock(), clock.now());
        if state.generation != self.generation {
            return;
        }
        let after_cooldown = Some(now.saturating_add(*cooldown));
        let is_latest_probe = self.probing_until == state.probe_at;
        match (self.succeeded, self.probing_until) {
            (Some(true), None) => state.failures_in_a_row = 0,
            (Some(false), None) if state.failures_in_a_row + 1 < *threshold => {
                state.failures_in_a_row += 1
            }
            (Some(false), None) => state.begin_generation(after_cooldown),
            // Any probe will do, or a database slower than the patience would never be let back.
            (Some(true), Some(_)) => state.begin_generation(None),
            (Some(false), Some(_)) if is_latest_probe => state.probe_at = after_cooldown,
            (None, Some(_)) if is_latest_probe => state.probe_at = Some(now),
            _ => {}
        }
    }
}
