//! Waiting for another caller's load.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use super::claim::Seat;
use super::deadlock::Wait;
use super::ticket::Ticket;
use crate::engine::AnyMethod;
use crate::shard::{Caller, Failure, Join, Outcome, Turn, Turns, Waiter};
use crate::time::{NEVER, Nanos};
use crate::types::{AnyValue, copy_of};
use crate::wait::REVIEW_EVERY;

/// A claim on the outcome of another caller's load. Until it waits, nobody depends on it.
pub(super) struct Follower<'a> {
    method: &'a dyn AnyMethod,
    seat: Seat,
    turns: Arc<Turns>,
    waiter: Waiter,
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
    pub fn new(method: &'a dyn AnyMethod, seat: Seat, turns: Arc<Turns>) -> Self {
        Self { method, seat, turns, waiter: Waiter::default() }
    }

    /// Takes the time that it spends behind a running load off `timeout`.
    pub async fn wait(mut self, caller: &Caller, timeout: &mut Nanos) -> Waited<'a> {
        let Ok(wait) = Wait::begin(&self.turns) else { return Waited::Deadlocked };
        let clock = &self.method.core().meter.clock;
        let (joined, mut alarm) = (clock.precise_now(), clock.alarm());
        // As for a leader, the time starts after any wait for `Limits`.
        let started = |turns: &Turns| turns.running_since().map(|since| since.max(joined));
        let mut next_check = wait.check_later().then_some(joined + REVIEW_EVERY);
        let waited = poll_fn(|context| {
            loop {
                let now = clock.precise_now();
                let start = (*timeout != NEVER).then(|| started(&self.turns).unwrap_or(now));
                let deadline = start.map_or(NEVER, |start| start.saturating_add(*timeout));
                if now >= deadline && !self.turns.is_closed() {
                    return Poll::Ready(Waited::TimedOut);
                }
                if next_check.is_some_and(|check| now >= check) {
                    next_check = Some(now + REVIEW_EVERY);
                    if wait.starves_leader() {
                        return Poll::Ready(Waited::Deadlocked);
                    }
                }
                match self.turns.poll_turn(&mut self.waiter, caller, context.waker()) {
                    Poll::Ready(Turn::Lead) => return Poll::Ready(self.lead(caller)),
                    Poll::Ready(Turn::Ended) => return Poll::Ready(self.outcome()),
                    Poll::Pending => {}
                }
                if !alarm.has_passed(next_check.unwrap_or(NEVER).min(deadline), context.waker()) {
                    return Poll::Pending;
                }
            }
        })
        .await;
        if let Some(start) = started(&self.turns).filter(|_| *timeout != NEVER) {
            *timeout = timeout.saturating_sub(clock.precise_now().saturating_sub(start));
        }
        waited
    }

    /// What `wait` would return at once, or else `self`.
    pub fn without_waiting(self, caller: &Caller) -> Result<Waited<'a>, Self> {
        match self.turns.join(caller, false) {
            Join::Lead => Ok(self.lead(caller)),
            Join::Closed => Ok(self.outcome()),
            Join::Wait => Err(self),
        }
    }

    fn lead(&self, caller: &Caller) -> Waited<'a> {
        Waited::Lead(Ticket::new(self.method, self.seat, caller.leader.id))
    }

    fn outcome(&self) -> Waited<'a> {
        match self.turns.outcome() {
            Outcome::Value(value) => Waited::Value(copy_of(value.as_deref())),
            Outcome::Failed(failure) => Waited::Failed(failure.clone()),
            Outcome::Retry => Waited::Retry,
        }
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        if self.turns.stop_waiting(&self.waiter) {
            self.method.remove(self.seat.flight);
        }
    }
}
