//! The changes to a method's flights, each made under its lock.

use std::sync::Arc;

use super::{Crew, Failure, FlightId, Follower, Host, Outcome, Ticket};
use crate::limits::Unavailable;
use crate::load::nesting::{self, Bookkeeping};
use crate::load::{Call, Purpose};
use crate::lockfree::{Item, Parcel};
use crate::method::{Core, Method, State, Stored};
use crate::monitor::Counter;
use crate::store::{Standing, Terms};
use crate::types::{AnyValue, Key, ValueRef, copy_of};
use crate::write::Midstep;

/// What a caller that missed is to do.
pub(crate) enum Claim<'a> {
    /// Nothing: there is an answer after all.
    Ready(AnyValue),
    Lead(Ticket<'a>),
    Follow(Follower<'a>),
    /// Run the body and keep its answer to itself.
    Alone,
}

/// A method's flights, for callers that no longer need to know the type of the key.
pub(crate) trait Board: Send + Sync {
    fn core(&self) -> &Core;
    /// Changes a flight's crew, if the flight still exists, and wakes whom the change concerns.
    fn change_crew(&self, id: FlightId, change: &mut dyn FnMut(&mut Crew));
    /// Ends a flight with a value, and returns whether that was stored.
    fn land(&self, id: FlightId, value: ValueRef<'_>, terms: Option<&Terms>) -> bool;
    /// Answers a flight's followers with a stale value, which it also returns, or else `failure`.
    fn fail(&self, id: FlightId, failure: Option<Failure>) -> Option<AnyValue>;
}

enum Found<'a> {
    Entry,
    Claim(Claim<'a>),
}

impl<B: Key, K: Key> Method<B, K> {
    /// Starts or joins the flight of a key. The key is taken only by a claim that leads.
    #[inline(always)]
    pub fn claim(&self, hash: u64, key: &mut Option<Stored<B, K>>, call: &Call<'_>) -> Claim<'_> {
        let bookkeeping = nesting::bookkeeping();
        loop {
            let now = self.core.context.clock.now();
            let found = self.locked(
                #[inline(always)]
                |state| self.find_or_start(state, hash, key, call, now, &bookkeeping),
            );
            match found {
                Found::Claim(claim) => return claim,
                Found::Entry => {
                    let view = <(B, K)>::view(key.as_ref().expect("the key was not taken"));
                    // If the entry has gone again, the next round loads.
                    if let Some((value, standing)) = self.copy(hash, view) {
                        match standing {
                            Standing::Fresh | Standing::Due => {
                                call.count(&self.core, Counter::Coalesced)
                            }
                            Standing::Failing | Standing::Resting => {
                                call.count(&self.core, Counter::StaleHits)
                            }
                            Standing::Stale | Standing::Gone => continue,
                        }
                        return Claim::Ready(value);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn find_or_start(
        &self,
        state: &mut State<B, K>,
        hash: u64,
        key: &mut Option<Stored<B, K>>,
        call: &Call<'_>,
        now: u64,
        bookkeeping: &Bookkeeping,
    ) -> Found<'_> {
        let Some(view) = key.as_ref().map(<(B, K)>::view) else {
            return Found::Claim(Claim::Alone);
        };
        let matches = |stored: &_| <(B, K)>::matches(view, stored);
        let flight = state.flights.joinable(hash, matches);
        if let Some(entry) = state.store.find(hash, matches) {
            let answers = match (state.store.standing(entry, now), call.purpose) {
                (_, Purpose::Refresh) | (Standing::Stale | Standing::Gone, _) => false,
                (Standing::Due, purpose) => purpose != Purpose::AnswerAfresh,
                (Standing::Fresh | Standing::Resting, _) => true,
                // While one caller tries a failing origin, the others need not wait for it.
                (Standing::Failing, _) => flight.is_some(),
            };
            if answers {
                return Found::Entry;
            }
        }
        let id = match flight {
            None => {
                let key = key.take().expect("there is a key");
                let storable = !state.holds.cover(hash, now);
                let began_in = state.holds.is_in_step(hash).then(Midstep::now);
                state.flights.start(hash, key, storable, began_in, || Crew::led_by(call, now))
            }
            Some(flight) if bookkeeping.may_hold_up(&flight.crew.loaders) => {
                return Found::Claim(Claim::Alone);
            }
            Some(flight)
                if !call.options.lock || (call.is_background() && flight.crew.is_overdue(now)) =>
            {
                flight.crew.add_loader(call, now);
                flight.id
            }
            Some(flight) => {
                let room = Arc::clone(&flight.host.get_or_insert_with(Host::new).0);
                return Found::Claim(Claim::Follow(Follower::new(self, flight.id, room)));
            }
        };
        Found::Claim(Claim::Lead(Ticket::new(self, id, call.loader)))
    }
}

impl<B: Key, K: Key> Board for Method<B, K> {
    fn core(&self) -> &Core {
        &self.core
    }

    fn change_crew(&self, id: FlightId, change: &mut dyn FnMut(&mut Crew)) {
        let _bookkeeping = nesting::bookkeeping();
        let (mut ended, mut waking) = (None, None);
        self.locked(|State { flights, .. }| {
            let Some(flight) = flights.get(id) else { return };
            change(&mut flight.crew);
            if flight.crew.is_deserted() {
                ended = flights.take(id);
            } else if let (count @ 1.., Some(host)) = (flight.crew.due_to_wake(), &flight.host) {
                waking = Some((Arc::clone(&host.0), count));
            }
        });
        if let Some((room, count)) = waking {
            room.event.notify(count);
        }
    }

    fn land(&self, id: FlightId, value: ValueRef<'_>, terms: Option<&Terms>) -> bool {
        let _bookkeeping = nesting::bookkeeping();
        let (mut host, mut unused_key, mut stored) = (None, None, false);
        let mut end_flight = |copy: &mut dyn Parcel| {
            self.locked(
                #[inline(always)]
                |State { flights, store, .. }| {
                    let Some(flight) = flights.take(id) else { return };
                    host = flight.host;
                    unused_key = Some(flight.key);
                    stored = flight.storable
                        && store.replace::<(B, K)>(id.hash, &mut unused_key, copy, terms);
                },
            );
        };
        match value.filter(|_| terms.is_some()) {
            Some(item) => item.offer_clone(&mut end_flight),
            None => end_flight(&mut None::<()>),
        }
        if let Some(host) = host {
            host.answer(Outcome::Value(copy_of(value)));
        }
        stored
    }

    fn fail(&self, id: FlightId, failure: Option<Failure>) -> Option<AnyValue> {
        let _bookkeeping = nesting::bookkeeping();
        let now = self.core.context.clock.now();
        let reached_origin =
            !matches!(failure, Some(Failure::Refused(why)) if why != Unavailable::TimedOut);
        self.reader.read(|visit| {
            let (stale, host) = self.locked(|State { flights, store, .. }| {
                let flight = flights.get(id)?;
                let key = <(B, K)>::view(&flight.key);
                let stale =
                    visit.find(id.hash, |stored| <(B, K)>::matches(key, stored)).filter(|entry| {
                        !matches!(store.standing(entry.id(), now), Standing::Fresh | Standing::Gone)
                    });
                if let Some(entry) = &stale {
                    store
                        .change_afterlife(entry.id(), |life| life.load_failed(now, reached_origin));
                } else if failure.is_none() {
                    return None;
                }
                // With `lock = false` there is no host, and the flight goes on for its other loaders.
                flight.joinable &= flight.host.is_none();
                Some((stale, flight.host.take()))
            })?;
            let stale = stale.map(|entry| copy_of(entry.item().map(Item::as_any)));
            match (host, &stale, failure) {
                (Some(host), Some(value), _) => {
                    host.answer(Outcome::Value(copy_of(value.as_deref())))
                }
                (Some(host), None, Some(failure)) => host.answer(Outcome::Failed(failure)),
                _ => {}
            }
            stale
        })
    }
}
