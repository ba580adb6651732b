//! Waiting for another caller's load.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use super::deadlock::Wait;
use super::ticket::Ticket;
use crate::dependency::{Seq, WriteFence, scope};
use crate::engine::AnyMethod;
use crate::shard::{Candidate, Failure, FlightId, Join, Outcome, Turn, WaitQueue, Waiter};
use crate::time::{NEVER, Nanos};
use crate::types::{AnyValue, copy_of};
use crate::wait::REVIEW_EVERY;

/// A claim on the outcome of another caller's load. Until it waits, nobody depends on it.
pub(super) struct Follower<'a> {
    method: &'a dyn AnyMethod,
    flight: FlightId,
    queue: Arc<WaitQueue>,
    waiter: Waiter,
    arrival: Arrival,
}

/// When a call began, among the writes.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub fence: WriteFence,
    pub since: Seq,
}

pub(super) enum Waited<'a> {
    Value(AnyValue),
    Failed(Failure),
    /// It is this caller's turn to load.
    Lead(Ticket<'a>),
    /// The load cannot end before this call does, which therefore has to run its body alone.
    Deadlocked,
    TimedOut,
    /// Claim the key again.
    Retry,
}

impl<'a> Follower<'a> {
    pub fn new(
        method: &'a dyn AnyMethod,
        flight: FlightId,
        queue: Arc<WaitQueue>,
        arrival: Arrival,
    ) -> Self {
        Self { method, flight, queue, waiter: Waiter::default(), arrival }
    }

    /// Takes the time that it spends behind a running load off `timeout`.
    pub async fn wait(mut self, caller: &Candidate, timeout: &mut Nanos) -> Waited<'a> {
        let Ok(wait) = Wait::begin(&self.queue) else { return Waited::Deadlocked };
        let clock = &self.method.core().meter.clock;
        let (joined, mut alarm) = (clock.precise_now(), clock.alarm());
        // As for a leader, the time starts after any wait for `Limits`.
        let started = |queue: &WaitQueue| queue.running_since().map(|since| since.max(joined));
        let mut next_check = wait.keeps_permits().then_some(joined + REVIEW_EVERY);
        let waited = poll_fn(|context| {
            loop {
                let now = clock.precise_now();
                let start = (*timeout != NEVER).then(|| started(&self.queue).unwrap_or(now));
                let deadline = start.map_or(NEVER, |start| start.saturating_add(*timeout));
                if now >= deadline && !self.queue.is_closed() {
                    return Poll::Ready(Waited::TimedOut);
                }
                if next_check.is_some_and(|check| now >= check) {
                    next_check = Some(now + REVIEW_EVERY);
                    if wait.starves_leader() {
                        return Poll::Ready(Waited::Deadlocked);
                    }
                }
                match self.queue.poll_turn(&mut self.waiter, caller, context.waker()) {
                    Poll::Ready(Turn::Lead) => return Poll::Ready(self.lead(caller)),
                    Poll::Ready(Turn::Ended) => return Poll::Ready(self.outcome()),
                    Poll::Pending => {}
                }
                if alarm.arm(next_check.unwrap_or(NEVER).min(deadline), context.waker()) {
                    return Poll::Pending;
                }
            }
        })
        .await;
        if let Some(start) = started(&self.queue).filter(|_| *timeout != NEVER) {
            *timeout = timeout.saturating_sub(clock.precise_now().saturating_sub(start));
        }
        waited
    }

    /// What `wait` would return at once, or else `self`.
    pub fn without_waiting(self, caller: &Candidate) -> Result<Waited<'a>, Self> {
        match self.queue.join(caller, false) {
            Join::Lead => Ok(self.lead(caller)),
            Join::Closed => Ok(self.outcome()),
            Join::Wait => Err(self),
        }
    }

    fn lead(&self, caller: &Candidate) -> Waited<'a> {
        Waited::Lead(Ticket::new(self.method, self.flight, caller.leader.id))
    }

    fn outcome(&self) -> Waited<'a> {
        match self.queue.outcome() {
            Outcome::Value(value, shared) if shared.is_good_for(self.arrival.fence) => {
                scope::trace().inspect(|parent| parent.build_on(&shared.basis));
                Waited::Value(copy_of(value.as_deref()))
            }
            // An error can come from the rows too, and what it depends on is not known.
            Outcome::Failed(Failure::Error(_), since) if *since < self.arrival.since => {
                Waited::Retry
            }
            Outcome::Failed(failure, _) => Waited::Failed(failure.clone()),
            Outcome::Value(..) | Outcome::Retry => Waited::Retry,
        }
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        if self.queue.stop_waiting(&self.waiter) {
            self.method.remove(self.flight);
        }
    }
}
