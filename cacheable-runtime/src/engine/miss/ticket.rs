//! The right to load a key and store it.

use std::thread;

use super::claim::Landing;
use crate::dependency::{Basis, Seq, Trace};
use crate::engine::{AnyMethod, Core, Options};
use crate::pattern::Patterns;
use crate::shard::{Admission, Exit, Failure, FlightId, Insertion, LoaderId};
use crate::stats::Counter;
use crate::tier::{Fetched, Lease, Loaded, SharedEntry};
use crate::time::{NEVER, Nanos};
use crate::types::{AnyValue, ValueRef};

/// Dropped unused, by a panic or a cancellation, it lets a waiter lead.
pub(super) struct Ticket<'a> {
    method: &'a dyn AnyMethod,
    flight: FlightId,
    leader: LoaderId,
    /// `None` once the flight has landed.
    exit: Option<Exit>,
    stores: bool,
    lease: Option<Box<dyn Lease>>,
}

/// What a value depends on, and the load that in turn depends on it.
#[derive(Clone, Copy, Default)]
pub(super) struct Lineage<'a> {
    pub basis: Option<&'a Basis>,
    pub parent: Option<&'a Trace>,
}

impl Lineage<'_> {
    /// For a load that ran beside the key's flight, or whose key is too large to have one.
    #[cold]
    pub fn pass_on_unstored(self, core: &Core, value: ValueRef<'_>, options: &Options, now: Nanos) {
        let Some(parent) = self.parent else { return };
        let basis = self.basis.cloned().unwrap_or_else(|| core.basis(Patterns::new(), None));
        let life = options.life_of(value).min(options.refresh);
        parent.build_on(&basis.lasting_until(&core.context.tracker, now.saturating_add(life)));
    }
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
    pub fn new(method: &'a dyn AnyMethod, flight: FlightId, leader: LoaderId) -> Self {
        Self { method, flight, leader, exit: Some(Exit::Cancelled), stores: true, lease: None }
    }

    /// Notes that the load has its permit, and returns whether it is still needed.
    pub fn confirm(&self) -> bool {
        self.method.confirm(self.flight, self.leader)
    }

    /// Whether none of the flight's present leaders began before this one.
    pub fn is_first_leader(&self) -> bool {
        self.method
            .queue(self.flight)
            .flatten()
            .is_none_or(|queue| queue.is_first_leader(self.leader))
    }

    /// False if another load of the key is going on, or has brought its value.
    pub fn is_only_leader(&self) -> bool {
        let queue = self.method.queue(self.flight);
        queue.is_some_and(|queue| !queue.is_some_and(|queue| queue.has_several_leaders()))
    }

    /// For a body that ran without settling the key.
    pub fn give_up(mut self) {
        self.exit = Some(Exit::Inconclusive);
    }

    pub fn apply(
        mut self,
        fetched: Fetched,
        options: &Options,
        parent: Option<&Trace>,
    ) -> AfterFetch<'a> {
        match fetched {
            Fetched::Found(entry) => {
                return AfterFetch::Answer(self.land_copy(entry, options, parent));
            }
            Fetched::Busy => return AfterFetch::Busy(self),
            Fetched::Leased(lease) => self.lease = Some(lease),
            Fetched::Held => self.stores = false,
            Fetched::Skipped => {}
        }
        AfterFetch::Load(self)
    }

    /// Stores the value unless a write came first, and answers the waiters with it.
    #[inline(always)]
    pub fn land(
        &mut self,
        value: ValueRef<'_>,
        options: &Options,
        now: Nanos,
        lineage: Lineage<'_>,
    ) {
        let (core, life, Lineage { basis, parent }) =
            (self.method.core(), options.life_of(value), lineage);
        let mut retention = options.retention(value, life, now).filter(|_| self.stores);
        let cap = basis.map_or(NEVER, |basis| {
            let inner = basis.inherited(&core.context.tracker, now);
            retention.as_mut().map_or(inner.fresh_until, |it| it.lifetime.inherit(inner, now))
        });
        let admission =
            self.end_flight(&Landing { value, retention: retention.as_ref(), basis, cap, parent });
        if let Some(lease) = self.lease.take().filter(|_| admission.cap > now) {
            let patterns = basis.filter(|it| it.parts.len() == 1).map(|it| &*it.parts[0].patterns);
            let (depth, life) =
                (basis.map_or(0, |basis| basis.depth), life.min(admission.cap - now));
            let has_local_copy = admission.insertion == Insertion::Stored;
            lease.fill(Loaded { value, patterns, depth, life, has_local_copy }, &core.meter);
        }
    }

    /// Lands a value from the second tier, which is as old here as it is there.
    fn land_copy(
        mut self,
        entry: SharedEntry,
        options: &Options,
        parent: Option<&Trace>,
    ) -> AnyValue {
        let SharedEntry { value, patterns, depth, age, life_left } = entry;
        let mut basis = Basis { depth, ..Basis::default() };
        basis.part(&self.method.core().context.tracker, Seq::MAX).patterns = patterns.into();
        let now = self.method.core().meter.clock.now();
        let mut retention = options.retention(value.as_deref(), life_left, now);
        if let Some(retention) = &mut retention {
            retention.lifetime.refresh_at = retention.lifetime.refresh_at.saturating_sub(age);
        }
        let (retention, basis) = (retention.as_ref(), Some(&basis));
        self.end_flight(&Landing { value: value.as_deref(), retention, basis, cap: NEVER, parent });
        value
    }

    #[inline(always)]
    fn end_flight(&mut self, landing: &Landing<'_>) -> Admission {
        let admission = self.method.land(self.flight, landing);
        self.exit = None;
        if admission.insertion == Insertion::TooHeavy {
            self.method.core().meter.count(Counter::OversizedValues);
        }
        admission
    }

    /// Gives the waiters the failure if there is one to share, and returns a stale value to use in
    /// its place if there is one.
    pub fn fail(mut self, failure: Option<Failure>) -> Option<AnyValue> {
        if failure.is_none() {
            self.exit = Some(Exit::Failed);
        }
        self.method.fail(self.flight, failure)
    }
}

impl Drop for Ticket<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(exit) = self.exit {
            let exit = if thread::panicking() { Exit::Inconclusive } else { exit };
            self.method.leave(self.flight, self.leader, exit);
        }
    }
}
