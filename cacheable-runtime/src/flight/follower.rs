use std::sync::Arc;

use super::crew::{Turn, Waiter};
use super::{Board, Failure, FlightId, Outcome, Room, Ticket};
use crate::load::Call;
use crate::monitor::Counter;
use crate::types::{AnyValue, copy_of};

/// A claim on the outcome of another caller's load. Until it waits, nobody depends on it.
pub(crate) struct Follower<'a> {
    board: &'a dyn Board,
    flight: FlightId,
    room: Arc<Room>,
    waiter: Option<Waiter>,
}

pub(crate) enum Waited<'a> {
    Value(AnyValue),
    Failed(Failure),
    /// It is this caller's turn to load.
    Lead(Ticket<'a>),
    Retry,
}

impl<'a> Follower<'a> {
    pub(super) fn new(board: &'a dyn Board, flight: FlightId, room: Arc<Room>) -> Self {
        Self { board, flight, room, waiter: None }
    }

    pub async fn wait(mut self, call: &Call<'_>) -> Waited<'a> {
        let core = self.board.core();
        let clock = &core.context.clock;
        loop {
            // Listen before looking, so that no change falls in between.
            let changed = self.room.event.listen();
            match self.room.outcome.get() {
                Some(Outcome::Value(value)) => {
                    core.count(Counter::Coalesced);
                    return Waited::Value(copy_of(value.as_deref()));
                }
                Some(Outcome::Failed(failure)) => return Waited::Failed(failure.clone()),
                Some(Outcome::Retry) => return Waited::Retry,
                None => {}
            }
            match self.next_turn(call, clock.precise_now()) {
                Some(Turn::Load) => {
                    return Waited::Lead(Ticket::new(self.board, self.flight, call.loader));
                }
                Some(Turn::WaitUntil(deadline)) => drop(clock.before(deadline, changed).await),
                // The flight has ended, and its outcome is a `Clone` away.
                None => {
                    let deadline = clock.after(call.options.lock_timeout);
                    if clock.before(deadline, changed).await.is_none() {
                        return Waited::Retry;
                    }
                }
            }
        }
    }

    /// A ticket if the flight is overdue, none if it ended with nothing to share, or else `self`.
    pub fn without_waiting(self, call: &Call<'_>) -> Result<Option<Ticket<'a>>, Self> {
        if let Some(Outcome::Retry | Outcome::Failed(_)) = self.room.outcome.get() {
            return Ok(None);
        }
        let (now, mut leads) = (self.board.core().context.clock.precise_now(), false);
        self.board.change_crew(self.flight, &mut |crew| {
            leads = crew.is_overdue(now);
            if leads {
                crew.add_loader(call, now);
            }
        });
        match leads {
            true => Ok(Some(Ticket::new(self.board, self.flight, call.loader))),
            false => Err(self),
        }
    }

    fn next_turn(&mut self, call: &Call<'_>, now: u64) -> Option<Turn> {
        let (known, mut turn) = (self.waiter.take(), None);
        self.board.change_crew(self.flight, &mut |crew| {
            let waiter = known.unwrap_or_else(|| crew.add_waiter());
            turn = Some(crew.next_turn(waiter, call, known.is_none(), now));
            self.waiter = matches!(turn, Some(Turn::WaitUntil(_))).then_some(waiter);
        });
        turn
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        if let Some(waiter) = self.waiter {
            self.board.change_crew(self.flight, &mut |crew| crew.remove_waiter(waiter));
        }
    }
}
