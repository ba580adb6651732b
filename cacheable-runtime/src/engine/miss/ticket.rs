//! The right to load a key and store it.

use super::claim::Seat;
use crate::engine::{AnyMethod, Options};
use crate::shard::{Failure, Insertion, LoaderId, Terms};
use crate::stats::Counter;
use crate::tier::{Fetched, Lease, SharedEntry};
use crate::time::Nanos;
use crate::types::{AnyValue, ValueRef};

/// Dropped unused, by a panic or a cancellation, it lets a waiter lead.
pub(super) struct Ticket<'a> {
    method: &'a dyn AnyMethod,
    seat: Seat,
    leader: LoaderId,
    state: State,
    stores: bool,
    lease: Option<Box<dyn Lease>>,
}

#[derive(PartialEq)]
enum State {
    Loading,
    /// With an error that the waiters cannot share.
    Failed,
    Landed,
}

/// What is left to do about a key after asking Redis.
pub(super) enum AfterFetch<'a> {
    /// Nothing: Redis had the value, and the flight has landed.
    Answer(AnyValue),
    Load(Ticket<'a>),
    /// Another node is loading it.
    Busy(Ticket<'a>),
}

impl<'a> Ticket<'a> {
    #[inline]
    pub fn new(method: &'a dyn AnyMethod, seat: Seat, leader: LoaderId) -> Self {
        Self { method, seat, leader, state: State::Loading, stores: true, lease: None }
    }

    /// Notes that the load has its permit, and returns whether it is still needed.
    pub fn confirm(&self) -> bool {
        self.method.confirm(self.seat.flight, self.leader)
    }

    pub fn is_first_leader(&self) -> bool {
        self.method.is_first_leader(self.seat.flight, self.leader)
    }

    pub fn apply(mut self, fetched: Fetched, options: &Options) -> AfterFetch<'a> {
        match fetched {
            Fetched::Found(entry) => return AfterFetch::Answer(self.land_copy(entry, options)),
            Fetched::Busy => return AfterFetch::Busy(self),
            Fetched::Leased(lease) => self.lease = Some(lease),
            Fetched::Held => self.stores = false,
            Fetched::Skipped => {}
        }
        AfterFetch::Load(self)
    }

    /// Stores the value unless a write came first, and answers the waiters with it.
    #[inline(always)]
    pub fn land(&mut self, value: ValueRef<'_>, options: &Options, now: Nanos) {
        let (method, life) = (self.method, options.life_of(value));
        let terms = options.terms(value, life, self.seat.key_bytes, now).filter(|_| self.stores);
        let stored = self.end_flight(value, terms.as_ref());
        if let Some(lease) = self.lease.take() {
            lease.fill(value, life, stored, &method.core().meter);
        }
    }

    /// Lands a value from the second tier, which is as old here as it is there.
    fn land_copy(mut self, entry: SharedEntry, options: &Options) -> AnyValue {
        let SharedEntry { value, age, life_left } = entry;
        let now = self.method.core().meter.clock.now();
        let mut terms = options.terms(value.as_deref(), life_left, self.seat.key_bytes, now);
        if let Some(terms) = &mut terms {
            terms.lifetime.refresh_at = terms.lifetime.refresh_at.saturating_sub(age);
        }
        self.end_flight(value.as_deref(), terms.as_ref());
        value
    }

    #[inline(always)]
    fn end_flight(&mut self, value: ValueRef<'_>, terms: Option<&Terms>) -> bool {
        let insertion = self.method.land(self.seat.flight, value, terms);
        self.state = State::Landed;
        if insertion == Insertion::TooHeavy {
            self.method.core().meter.count(Counter::OversizedValues);
        }
        insertion == Insertion::Stored
    }

    /// Gives the waiters the failure if there is one to share, and returns a stale value to use in
    /// its place if there is one.
    pub fn fail(mut self, failure: Option<Failure>) -> Option<AnyValue> {
        // After a timeout the next load is likely to be slow too, so only one waiter tries.
        if failure.is_none() {
            self.state = State::Failed;
        }
        self.method.fail(self.seat.flight, failure)
    }
}

impl Drop for Ticket<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.state != State::Landed {
            self.method.leave(self.seat.flight, self.leader, self.state == State::Failed);
        }
    }
}
