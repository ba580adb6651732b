//! The changes that a miss makes to its key's shard: starting or joining a flight, and ending it.

use std::sync::Arc;

use super::query::Loader;
use crate::dependency::{Basis, Deadlines, Quality, Seq, Trace};
use crate::engine::key::KeyOf;
use crate::engine::{AnyKey, Core, Method, Options};
use crate::limits::Unavailable;
use crate::pattern::Patterns;
use crate::shard::{
    Admission, Candidate, Exit, Failure, FlightId, Freshness, Insertion, Join, Leader, LoaderId,
    Outcome, Provenance, Retention, Shard, Shared, WaitQueue,
};
use crate::stats::Counter;
use crate::table::Item;
use crate::time::Nanos;
use crate::types::key::size_of_key;
use crate::types::{AnyValue, Key, Stored, ValueRef, ValueSlot, copy_of};

/// What a load is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// The key has no value to answer with.
    Value,
    /// It has one, which is due to be replaced.
    Refresh,
}

/// What a caller that missed is to do.
pub(crate) enum Claim {
    /// Nothing: there is an answer after all.
    Ready(AnyValue, Freshness),
    Lead(FlightId),
    /// With the flight's `Start::since`.
    Follow(FlightId, Arc<WaitQueue>, Seq),
    /// Run the body and keep its answer to itself.
    Alone,
}

/// A value at the end of its flight.
pub(crate) struct Landing<'a> {
    pub value: ValueRef<'a>,
    pub retention: Option<&'a Retention>,
    /// `None` if it says nothing of what it reads.
    pub basis: Option<&'a Basis>,
    /// The one that it inherits.
    pub cap: Nanos,
    /// The load whose body made this call, if any.
    pub parent: Option<&'a Trace>,
}

impl Landing<'_> {
    /// What those who use the value come to depend on.
    #[inline(never)]
    fn basis_for_others(&self, core: &Core, admission: Admission, since: Seq) -> Basis {
        let mut basis = self.basis.cloned().unwrap_or_else(|| core.basis(Patterns::new(), None));
        let deadlines = self
            .retention
            .map_or(Deadlines::at(0), |it| it.lifetime.capped(admission.cap).deadlines());
        basis.part(&core.context.tracker, since).deadlines = deadlines;
        if admission.insertion == Insertion::Overtaken {
            basis.quality = Quality::Unsure;
        }
        basis
    }
}

/// A method's flights, for callers that no longer need to know the type of the key.
pub(crate) trait InFlight {
    /// Ends a flight with a value, which its waiters get too.
    fn land(&self, id: FlightId, landing: &Landing<'_>) -> Admission;
    /// Answers a flight's waiters with a stale value, which it also returns, or else with `failure`
    /// if they can share that.
    fn fail(&self, id: FlightId, failure: Option<Failure>) -> Option<AnyValue>;
    /// Takes a leader off its flight.
    fn leave(&self, id: FlightId, leader: LoaderId, exit: Exit);
    /// Has the key's next caller start another flight, unless it has two. Returns whether it did.
    fn close(&self, id: FlightId) -> bool;
    /// Forgets a flight that everybody has left.
    fn remove(&self, id: FlightId);
    /// Notes that a leader has its permit, and returns whether its load is still needed.
    fn confirm(&self, id: FlightId, leader: LoaderId) -> bool;
    /// `None` if the flight has ended, and `Some(None)` if it has had only one caller.
    fn queue(&self, id: FlightId) -> Option<Option<Arc<WaitQueue>>>;
}

impl<K> Shard<'_, K> {
    #[inline(always)]
    fn start_flight(
        &mut self,
        hash: u64,
        key: K,
        leader: impl FnOnce() -> Leader,
        now: Nanos,
    ) -> FlightId {
        let cap = self.caps.for_load(hash, now);
        let closes_at_fence = cap == 0 && self.caps.is_in_step(hash);
        self.flights.start(hash, key, cap, closes_at_fence, leader, self.store.start(now))
    }
}

impl<B: Key, K: Key> Method<B, K> {
    /// Starts the key's flight and takes the key, unless there is a flight or an entry to consider.
    #[inline(always)]
    pub(super) fn try_lead(
        &self,
        hash: u64,
        key: &mut Option<Stored<B, K>>,
        (loader, options): (&Loader, &Options),
        now: Nanos,
    ) -> Option<FlightId> {
        size_of_key(<(B, K)>::view(key.as_ref()?))?;
        self.shards.lock(
            hash,
            #[inline(always)]
            |shard| {
                let view = <(B, K)>::view(key.as_ref()?);
                let matches = |stored: &_| <(B, K)>::matches(view, stored);
                let is_useful = |entry| shard.store.freshness(entry, now) != Freshness::Gone;
                if shard.store.find(hash, matches).is_some_and(is_useful)
                    || shard.flights.joinable(hash, matches).is_some()
                {
                    return None;
                }
                let leader = || options.leader(loader.id, loader.progress.clone());
                Some(shard.start_flight(hash, key.take()?, leader, now))
            },
        )
    }
}

impl<B: Key, K: Key> KeyOf<'_, B, K> {
    pub fn start_or_join(&self, caller: &Candidate, need: Need, lock: bool) -> Claim {
        let Self { method, hash, .. } = *self;
        if size_of_key(self.key).is_none() {
            method.core.meter.count(Counter::OversizedKeys);
            return Claim::Alone;
        }
        let (clock, mut key) = (&method.core.meter.clock, Some(<(B, K)>::store(self.key)));
        loop {
            let now = clock.precise_now();
            let claim = method.shards.lock(hash, |shard| {
                let entry = shard.store.find(hash, |stored| self.matches(stored));
                let flight = shard.flights.joinable(hash, |stored| self.matches(stored));
                let freshness =
                    entry.filter(|_| need == Need::Value).map(|id| shard.store.freshness(id, now));
                if let Some(Freshness::Fresh | Freshness::Due | Freshness::BackingOff) = freshness {
                    return None;
                }
                if let Some(flight) = flight {
                    // While one caller tries a failing origin, the others take the stale value.
                    let (id, is_failing) = (flight.id, freshness == Some(Freshness::Failing));
                    let since = flight.start.since;
                    let queue = flight.share(clock);
                    match queue.join(caller, !lock && !is_failing) {
                        Join::Lead => return Some(Claim::Lead(id)),
                        Join::Wait if is_failing => return None,
                        Join::Wait => return Some(Claim::Follow(id, Arc::clone(queue), since)),
                        Join::Closed => flight.joinable = false,
                    }
                }
                Some(Claim::Lead(shard.start_flight(
                    hash,
                    key.take()?,
                    || caller.leader.clone(),
                    now,
                )))
            });
            // If the entry has gone again, the next round loads.
            let ready = || match (self as &dyn AnyKey).copy()? {
                (_, Freshness::Stale) => None,
                (value, freshness) => Some(Claim::Ready(value, freshness)),
            };
            if let Some(claim) = claim.or_else(ready) {
                return claim;
            }
        }
    }
}

/// Closes a flight that has left the table, so that a `Clone` or `Drop` which panics strands nobody.
struct CloseOnDrop(Arc<WaitQueue>, Outcome);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close(std::mem::replace(&mut self.1, Outcome::Retry));
    }
}

impl<B: Key, K: Key> InFlight for Method<B, K> {
    #[inline]
    fn land(&self, id: FlightId, landing: &Landing<'_>) -> Admission {
        let Landing { value, retention, basis, cap, parent } = *landing;
        let (mut waiters, mut unused_key) = (None, None);
        // If another leader has ended the flight, nothing is known of the writes since.
        let (mut admission, mut since) = (Admission { insertion: Insertion::Overtaken, cap: 0 }, 0);
        let mut end_flight = |copy: &mut dyn ValueSlot| {
            self.shards.lock_with_room(
                id.hash,
                #[inline(always)]
                |Shard { flights, store, .. }, may_ask| {
                    let Some(flight) = flights.get(id) else { return Ok(()) };
                    let (start, cap) =
                        (flight.start, flight.cap.min(cap).min(self.core.cap_while_off()));
                    let provenance = Provenance { basis, start, is_loaded: true, cap };
                    let key = (id.hash, &mut flight.key);
                    admission =
                        store.insert::<(B, K)>(key, copy, retention, &provenance, may_ask)?;
                    if let Some(queue) = flight.queue() {
                        waiters =
                            Some((CloseOnDrop(Arc::clone(queue), Outcome::Retry), flight.fence));
                    }
                    (unused_key, since) = (flight.key.take(), start.since);
                    flights.discard(id);
                    Ok(())
                },
            );
        };
        match value.filter(|_| retention.is_some()) {
            Some(item) => item.offer_clone(&mut end_flight),
            None => end_flight(&mut None::<()>),
        }
        if waiters.is_some() || parent.is_some() {
            let basis = landing.basis_for_others(&self.core, admission, since);
            parent.inspect(|parent| parent.build_on(&basis));
            if let Some((mut waiters, fence)) = waiters {
                waiters.1 = Outcome::Value(copy_of(value), Box::new(Shared { basis, fence }));
            }
        }
        admission
    }

    fn fail(&self, id: FlightId, failure: Option<Failure>) -> Option<AnyValue> {
        let (reader, now) = (self.shards.table.reader(), self.core.meter.clock.precise_now());
        let refusal =
            matches!(failure, Some(Failure::Refused(why)) if why != Unavailable::TimedOut);
        // Each waiter has a timeout of its own.
        let shared = failure.filter(|it| !matches!(it, Failure::Refused(Unavailable::TimedOut)));
        let (stale, mut waiters, fence, since) =
            self.shards.lock(id.hash, |Shard { flights, store, .. }| {
                let flight = flights.get(id)?;
                let key = <(B, K)>::view(flight.key.as_ref()?);
                let stale = reader.find(id.hash, move |stored| <(B, K)>::matches(key, stored));
                let stale = stale.filter(|stale| {
                    !matches!(
                        store.freshness(stale.entry().id(), now),
                        Freshness::Fresh | Freshness::Gone
                    )
                });
                if let Some(stale) = &stale {
                    store
                        .change_aging(stale.entry().id(), |aging| aging.load_failed(now, !refusal));
                }
                // With `lock = false` nobody waits, and the flight goes on for its other leaders.
                let queue = flight.queue().filter(|queue| {
                    // One leader's refusal is nothing to those who wait for another's query.
                    let is_final = !(refusal && queue.has_several_leaders());
                    is_final && (stale.is_some() || shared.is_some()) && queue.has_waiters()
                });
                let waiters = queue.map(|queue| CloseOnDrop(Arc::clone(queue), Outcome::Retry));
                flight.joinable &= waiters.is_none();
                Some((stale, waiters, flight.fence, flight.start.since))
            })?;
        let stale = stale.map(|stale| copy_of(stale.entry().item().map(Item::as_any)));
        if let Some(CloseOnDrop(_, outcome)) = &mut waiters {
            *outcome = match (&stale, shared) {
                (Some(value), _) => {
                    let shared = Shared { basis: Basis::of_quality(Quality::Unsure), fence };
                    Outcome::Value(copy_of(value.as_deref()), Box::new(shared))
                }
                (None, shared) => shared.map_or(Outcome::Retry, |it| Outcome::Failed(it, since)),
            };
        }
        stale
    }

    fn leave(&self, id: FlightId, leader: LoaderId, exit: Exit) {
        let mut alone = None;
        let queue = self.shards.lock(id.hash, |Shard { flights, .. }| {
            let queue = flights.get(id)?.queue().cloned();
            if queue.is_none() {
                alone = flights.remove(id);
            }
            queue
        });
        if queue.is_some_and(|queue| queue.stop_leading(leader, exit)) {
            self.remove(id);
        }
    }

    fn close(&self, id: FlightId) -> bool {
        self.shards.lock(id.hash, |shard| shard.flights.close_if_alone(id))
    }

    fn remove(&self, id: FlightId) {
        drop(self.shards.lock(id.hash, |shard| shard.flights.remove(id)));
    }

    fn confirm(&self, id: FlightId, leader: LoaderId) -> bool {
        let now = self.core.meter.clock.precise_now();
        let queue = self.shards.lock(id.hash, |shard| Some(shard.flights.get(id)?.confirm(now)));
        queue.is_some_and(|queue| queue.is_none_or(|queue| queue.confirm(leader)))
    }

    fn queue(&self, id: FlightId) -> Option<Option<Arc<WaitQueue>>> {
        self.shards.lock(id.hash, |shard| Some(shard.flights.get(id)?.queue().cloned()))
    }
}
