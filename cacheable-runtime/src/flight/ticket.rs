use std::mem;

use super::{Board, Crew, Failure, FlightId};
use crate::load::LoaderId;
use crate::method::Options;
use crate::types::Value;

/// The right to load a key. Dropped unused, by a panic or a cancellation, it passes to a follower.
pub(crate) struct Ticket<'a, V> {
    board: &'a dyn Board<V>,
    flight: FlightId,
    loader: LoaderId,
    successors: usize,
}

impl<'a, V> Ticket<'a, V> {
    #[inline]
    pub(super) fn new(board: &'a dyn Board<V>, flight: FlightId, loader: LoaderId) -> Self {
        Self { board, flight, loader, successors: 1 }
    }

    pub fn got_permit(&self) {
        self.board.change_crew(self.flight, &mut Crew::got_permit);
    }

    /// Stores the value unless a write came first, and answers the followers with it.
    #[inline]
    pub fn land(self, value: &V, options: &Options<V>)
    where
        V: Value,
    {
        let now = self.board.core().context.clock.now();
        let terms = options.terms(value, options.life_of(value), now);
        self.board.land(self.flight, value, terms);
        // The flight is gone, so there is nothing to hand over.
        mem::forget(self);
    }

    /// Gives the followers the failure if there is one to share, and returns a stale value to use
    /// in its place if there is one.
    pub fn fail(mut self, failure: Option<Failure>) -> Option<V> {
        // Two followers for each failed load make waves of 2, 4, 8 and so on.
        self.successors = 2;
        self.board.fail(self.flight, failure)
    }
}

impl<V> Drop for Ticket<'_, V> {
    fn drop(&mut self) {
        let mut leave = |crew: &mut Crew| crew.remove_loader(self.loader, self.successors);
        self.board.change_crew(self.flight, &mut leave);
    }
}
