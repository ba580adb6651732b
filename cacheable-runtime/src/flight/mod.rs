//! One load per key: a flight is the load of one key, and the callers that wait for it.
//!
//! The first caller to miss gets a [`Ticket`], the right to load and store. The others follow. A
//! write revokes the flight: it still answers those who joined it before, but takes nobody new and
//! stores nothing. Storing the value and ending the flight are one step under the method's lock,
//! so a caller always finds one or the other.

mod board;
mod crew;
mod follower;
mod ticket;

use std::any::Any;
use std::sync::Arc;

pub(crate) use board::{Board, Claim};
use crew::Crew;
use event_listener::Event;
pub(crate) use follower::{Follower, Waited};
use hashbrown::hash_table::{Entry, HashTable};
use once_cell::sync::OnceCell;
pub(crate) use ticket::Ticket;

use crate::limits::Unavailable;
use crate::types::AnyValue;
use crate::write::Midstep;

/// A caller's error, in a form that callers of another error type can hold.
pub(crate) type SharedError = Arc<dyn Any + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Failure {
    Error(SharedError),
    Refused(Unavailable),
}

enum Outcome {
    Value(AnyValue),
    Failed(Failure),
    /// The flight ended with nothing to share.
    Retry,
}

/// Where followers wait. The first of them makes it, so that a lone load allocates nothing.
pub(crate) struct Room {
    outcome: OnceCell<Outcome>,
    event: Event,
}

/// The duty to answer a room. It is done on drop at the latest, so a panic strands nobody.
struct Host(Arc<Room>);

impl Host {
    fn new() -> Self {
        Self(Arc::new(Room { outcome: OnceCell::new(), event: Event::new() }))
    }

    fn answer(self, outcome: Outcome) {
        let _ = self.0.outcome.set(outcome);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.0.outcome.set(Outcome::Retry);
        self.0.event.notify(usize::MAX);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FlightId {
    hash: u64,
    serial: u64,
}

struct Flight<K> {
    id: FlightId,
    key: K,
    joinable: bool,
    storable: bool,
    began_in: Option<Midstep>,
    crew: Crew,
    host: Option<Host>,
}

pub(crate) struct Flights<K> {
    table: HashTable<Flight<K>>,
    issued: u64,
}

impl<K> Default for Flights<K> {
    fn default() -> Self {
        Self { table: HashTable::new(), issued: 0 }
    }
}

impl<K> Flights<K> {
    #[inline]
    fn start(
        &mut self,
        hash: u64,
        key: K,
        storable: bool,
        began_in: Option<Midstep>,
        crew: impl FnOnce() -> Crew,
    ) -> FlightId {
        self.issued += 1;
        let id = FlightId { hash, serial: self.issued };
        // Finding the place first lets the flight be built right in it.
        if let Entry::Vacant(place) = self.table.entry(hash, |_| false, |flight| flight.id.hash) {
            place.insert(Flight {
                id,
                key,
                joinable: true,
                storable,
                began_in,
                crew: crew(),
                host: None,
            });
        }
        id
    }

    #[inline]
    fn joinable(&mut self, hash: u64, matches: impl Fn(&K) -> bool) -> Option<&mut Flight<K>> {
        self.table.find_mut(hash, |flight| flight.takes_newcomers() && matches(&flight.key))
    }

    fn get(&mut self, id: FlightId) -> Option<&mut Flight<K>> {
        self.table.find_mut(id.hash, |flight| flight.id == id)
    }

    #[inline]
    fn take(&mut self, id: FlightId) -> Option<Flight<K>> {
        let entry = self.table.find_entry(id.hash, |flight| flight.id == id);
        Some(entry.ok()?.remove().0)
    }

    /// Revokes the flights of every key with this hash, which is safe to overdo.
    pub fn revoke(&mut self, hash: u64) {
        let flights = self.table.iter_hash_mut(hash);
        flights.filter(|flight| flight.id.hash == hash).for_each(Flight::revoke);
    }

    pub fn revoke_all(&mut self) {
        self.table.iter_mut().for_each(Flight::revoke);
    }
}

impl<K> Flight<K> {
    fn takes_newcomers(&self) -> bool {
        self.joinable && !self.began_in.is_some_and(Midstep::has_passed)
    }

    fn revoke(&mut self) {
        (self.joinable, self.storable) = (false, false);
    }
}
