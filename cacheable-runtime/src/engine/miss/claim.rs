//! The changes that a miss makes to its key's shard: starting or joining a flight, and ending it.

use std::sync::Arc;

use crate::engine::key::KeyOf;
use crate::engine::{AnyKey, Method};
use crate::limits::Unavailable;
use crate::shard::step::WriteFence;
use crate::shard::{
    Caller, Failure, FlightId, Freshness, Insertion, Join, Leader, LoaderId, Outcome, Shard, Terms,
    Turns,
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

/// A flight, and the size of its key.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub flight: FlightId,
    pub key_bytes: u32,
}

/// What a caller that missed is to do.
pub(crate) enum Claim {
    /// Nothing: there is an answer after all.
    Ready(AnyValue, Freshness),
    Lead(Seat),
    Follow(Seat, Arc<Turns>),
    /// Run the body and keep its answer to itself.
    Alone,
}

/// A method's flights, for callers that no longer need to know the type of the key.
pub(crate) trait InFlight {
    /// Ends a flight with a value, which its waiters get too.
    fn land(&self, id: FlightId, value: ValueRef<'_>, terms: Option<&Terms>) -> Insertion;
    /// Answers a flight's waiters with a stale value, which it also returns, or else with `failure`
    /// if they can share that.
    fn fail(&self, id: FlightId, failure: Option<Failure>) -> Option<AnyValue>;
    /// Takes a leader off its flight.
    fn leave(&self, id: FlightId, leader: LoaderId, has_failed: bool);
    /// Forgets a flight that everybody has left.
    fn remove(&self, id: FlightId);
    /// Notes that a leader has its permit, and returns whether its load is still needed.
    fn confirm(&self, id: FlightId, leader: LoaderId) -> bool;
    /// Whether none of the flight's present leaders began before this one.
    fn is_first_leader(&self, id: FlightId, leader: LoaderId) -> bool;
}

impl<K> Shard<'_, K> {
    #[inline(always)]
    fn start_flight(&mut self, hash: u64, key: K, leader: Leader, now: Nanos) -> FlightId {
        let is_held = self.holds.cover(hash, now);
        let closes_at = (is_held && self.holds.is_in_step(hash)).then(WriteFence::next);
        self.flights.start(hash, key, !is_held, closes_at, leader, now)
    }
}

impl<B: Key, K: Key> Method<B, K> {
    /// Starts the key's flight and takes the key, unless there is a flight or an entry to consider.
    #[inline(always)]
    pub(super) fn try_lead(
        &self,
        hash: u64,
        key: &mut Option<Stored<B, K>>,
        leader: Leader,
        now: Nanos,
    ) -> Option<Seat> {
        let key_bytes = size_of_key(<(B, K)>::view(key.as_ref()?))?;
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
                Some(Seat { flight: shard.start_flight(hash, key.take()?, leader, now), key_bytes })
            },
        )
    }

    fn turns(&self, id: FlightId) -> Option<Arc<Turns>> {
        self.shards.lock(id.hash, |shard| shard.flights.get(id)?.turns().cloned())
    }
}

impl<B: Key, K: Key> KeyOf<'_, B, K> {
    pub fn start_or_join(&self, caller: &Caller, need: Need, lock: bool) -> Claim {
        let Self { method, hash, .. } = *self;
        let Some(key_bytes) = size_of_key(self.key) else {
            method.core.meter.count(Counter::OversizedKeys);
            return Claim::Alone;
        };
        let (clock, mut key) = (&method.core.meter.clock, Some(<(B, K)>::store(self.key)));
        loop {
            let now = clock.precise_now();
            let claim = method.shards.lock(hash, |shard| {
                let entry = shard.store.find(hash, |stored| self.matches(stored));
                let flight = shard.flights.joinable(hash, |stored| self.matches(stored));
                match entry.filter(|_| need == Need::Value).map(|id| shard.store.freshness(id, now))
                {
                    Some(Freshness::Fresh | Freshness::Due | Freshness::BackingOff) => return None,
                    // While one caller tries a failing origin, the others need not wait for it.
                    Some(Freshness::Failing) if flight.is_some() => return None,
                    _ => {}
                }
                if let Some(flight) = flight {
                    let seat = Seat { flight: flight.id, key_bytes };
                    let turns = flight.share(clock);
                    match turns.join(caller, !lock) {
                        Join::Lead => return Some(Claim::Lead(seat)),
                        Join::Wait => return Some(Claim::Follow(seat, Arc::clone(turns))),
                        Join::Closed => flight.joinable = false,
                    }
                }
                let flight = shard.start_flight(hash, key.take()?, caller.leader.clone(), now);
                Some(Claim::Lead(Seat { flight, key_bytes }))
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
struct Landed(Arc<Turns>, Outcome);

impl Drop for Landed {
    fn drop(&mut self) {
        self.0.close(std::mem::replace(&mut self.1, Outcome::Retry));
    }
}

impl<B: Key, K: Key> InFlight for Method<B, K> {
    #[inline]
    fn land(&self, id: FlightId, value: ValueRef<'_>, terms: Option<&Terms>) -> Insertion {
        let (mut waiters, mut unused_key, mut insertion) = (None, None, Insertion::NotStored);
        let mut end_flight = |copy: &mut dyn ValueSlot| {
            self.shards.lock_with_room(
                id.hash,
                #[inline(always)]
                |Shard { flights, store, .. }, may_ask| {
                    let Some(flight) = flights.get(id) else { return Ok(()) };
                    if flight.storable {
                        insertion = store.insert::<(B, K)>(
                            id.hash,
                            &mut flight.key,
                            copy,
                            terms,
                            may_ask,
                        )?;
                    }
                    if let Some(turns) = flight.turns() {
                        waiters = Some(Landed(Arc::clone(turns), Outcome::Retry));
                    }
                    unused_key = flight.key.take();
                    flights.discard(id);
                    Ok(())
                },
            );
        };
        match value.filter(|_| terms.is_some()) {
            Some(item) => item.offer_clone(&mut end_flight),
            None => end_flight(&mut None::<()>),
        }
        if let Some(mut waiters) = waiters {
            waiters.1 = Outcome::Value(copy_of(value));
        }
        insertion
    }

    fn fail(&self, id: FlightId, failure: Option<Failure>) -> Option<AnyValue> {
        let (reader, now) = (self.shards.table.reader(), self.core.meter.clock.precise_now());
        let refusal =
            matches!(failure, Some(Failure::Refused(why)) if why != Unavailable::TimedOut);
        // Each waiter has a timeout of its own.
        let shared = failure.filter(|it| !matches!(it, Failure::Refused(Unavailable::TimedOut)));
        let (stale, mut waiters) =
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
                let has_answer = stale.is_some() || shared.is_some();
                let turns = flight.turns().filter(|turns| has_answer && turns.has_waiters());
                let waiters = turns.map(|turns| Landed(Arc::clone(turns), Outcome::Retry));
                flight.joinable &= waiters.is_none();
                Some((stale, waiters))
            })?;
        let stale = stale.map(|stale| copy_of(stale.entry().item().map(Item::as_any)));
        if let Some(Landed(_, outcome)) = &mut waiters {
            *outcome = match (&stale, shared) {
                (Some(value), _) => Outcome::Value(copy_of(value.as_deref())),
                (None, shared) => shared.map_or(Outcome::Retry, Outcome::Failed),
            };
        }
        stale
    }

    fn leave(&self, id: FlightId, leader: LoaderId, has_failed: bool) {
        let mut alone = None;
        let turns = self.shards.lock(id.hash, |Shard { flights, .. }| {
            let turns = flights.get(id)?.turns().cloned();
            if turns.is_none() {
                alone = flights.remove(id);
            }
            turns
        });
        if turns.is_some_and(|turns| turns.stop_leading(leader, has_failed)) {
            self.remove(id);
        }
    }

    fn remove(&self, id: FlightId) {
        drop(self.shards.lock(id.hash, |shard| shard.flights.remove(id)));
    }

    fn confirm(&self, id: FlightId, leader: LoaderId) -> bool {
        let now = self.core.meter.clock.precise_now();
        let turns = self.shards.lock(id.hash, |shard| Some(shard.flights.get(id)?.confirm(now)));
        turns.is_some_and(|turns| turns.is_none_or(|turns| turns.confirm(leader)))
    }

    fn is_first_leader(&self, id: FlightId, leader: LoaderId) -> bool {
        self.turns(id).is_none_or(|turns| turns.is_first_leader(leader))
    }
}
