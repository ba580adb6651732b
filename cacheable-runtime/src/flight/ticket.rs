use std::mem;

use super::{Board, Crew, Failure, FlightId};
use crate::load::LoaderId;
use crate::method::Options;
use crate::tier::{Found, Lease};
use crate::types::{AnyValue, ValueRef};

/// The right to load a key. Dropped unused, by a panic or a cancellation, it passes to a follower.
pub(crate) struct Ticket<'a> {
    board: &'a dyn Board,
    flight: FlightId,
    loader: LoaderId,
    successors: u32,
    stores: bool,
    lease: Option<Box<dyn Lease>>,
}

impl<'a> Ticket<'a> {
    #[inline]
    pub(super) fn new(board: &'a dyn Board, flight: FlightId, loader: LoaderId) -> Self {
        Self { board, flight, loader, successors: 1, stores: true, lease: None }
    }

    pub fn got_permit(&self) {
        self.board.change_crew(self.flight, &mut Crew::got_permit);
    }

    pub fn fill_through(&mut self, lease: Box<dyn Lease>) {
        self.lease = Some(lease);
    }

    pub fn store_nothing(&mut self) {
        self.stores = false;
    }

    pub fn is_first_loader(&self) -> bool {
        let mut is_first = false;
        let mut look = |crew: &mut Crew| is_first = crew.loaders.first() == Some(&self.loader);
        self.board.change_crew(self.flight, &mut look);
        is_first
    }

    /// Stores the value unless a write came first, and answers the followers with it.
    #[inline]
    pub fn land(mut self, value: ValueRef<'_>, options: &Options) {
        let core = self.board.core();
        let (now, life) = (core.context.clock.now(), options.life_of(value));
        let terms = options.terms(value, life, now).filter(|_| self.stores);
        let stored = self.board.land(self.flight, value, terms.as_ref());
        let lease = self.lease.take();
        // The flight is gone, so there is nothing to hand over.
        mem::forget(self);
        if let Some(lease) = lease {
            lease.fill(value, life, stored, core);
        }
    }

    /// Lands a value from the second tier, which is as old here as it is there.
    pub fn land_copy(self, Found { value, age, life_left }: Found, options: &Options) -> AnyValue {
        let mut terms =
            options.terms(value.as_deref(), life_left, self.board.core().context.clock.now());
        if let Some(terms) = &mut terms {
            terms.lifetime.refresh_at = terms.lifetime.refresh_at.saturating_sub(age);
        }
        self.board.land(self.flight, value.as_deref(), terms.as_ref());
        mem::forget(self);
        value
    }

    /// Gives the followers the failure if there is one to share, and returns a stale value to use
    /// in its place if there is one.
    pub fn fail(mut self, failure: Option<Failure>) -> Option<AnyValue> {
        // Two followers for each failed load make waves of 2, 4, 8 and so on.
        self.successors = 2;
        self.board.fail(self.flight, failure)
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut leave = |crew: &mut Crew| crew.remove_loader(self.loader, self.successors);
        self.board.change_crew(self.flight, &mut leave);
    }
}
