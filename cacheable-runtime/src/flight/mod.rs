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
use hashbrown::HashTable;
use once_cell::sync::OnceCell;
pub(crate) use ticket::Ticket;

use crate::limits::Unavailable;
use crate::write::Midstep;

/// A caller's error, in a form that callers of another error type can hold.
pub(crate) type SharedError = Arc<dyn Any + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Failure {
    Error(SharedError),
    Refused(Unavailable),
}

enum Outcome<V> {
    Value(V),
    Failed(Failure),
    /// The flight ended with nothing to share.
    Retry,
}

/// Where followers wait. The first of them makes it, so that a lone load allocates nothing.
pub(crate) struct Room<V> {
    outcome: OnceCell<Outcome<V>>,
    event: Event,
}

/// The duty to answer a room. It is done on drop at the latest, so a panic strands nobody.
struct Host<V>(Arc<Room<V>>);

impl<V> Host<V> {
    fn new() -> Self {
        Self(Arc::new(Room { outcome: OnceCell::new(), event: Event::new() }))
    }

    fn answer(self, outcome: Outcome<V>) {
        let _ = self.0.outcome.set(outcome);
    }
}

impl<V> Drop for Host<V> {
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

struct Flight<K, V> {
    id: FlightId,
    key: K,
    joinable: bool,
    storable: bool,
    began_in: Option<Midstep>,
    crew: Crew,
    host: Option<Host<V>>,
}

pub(crate) struct Flights<K, V> {
    table: HashTable<Flight<K, V>>,
    issued: u64,
}

impl<K, V> Default for Flights<K, V> {
    fn default() -> Self {
        Self { table: HashTable::new(), issued: 0 }
    }
}

impl<K, V> Flights<K, V> {
    #[inline]
    fn start(
        &mut self,
        hash: u64,
        key: K,
        storable: bool,
        began_in: Option<Midstep>,
        crew: Crew,
    ) -> FlightId {
        self.issued += 1;
        let id = FlightId { hash, serial: self.issued };
        let flight = Flight { id, key, joinable: true, storable, began_in, crew, host: None };
        self.table.insert_unique(hash, flight, |flight| flight.id.hash);
        id
    }

    #[inline]
    fn joinable(&mut self, hash: u64, matches: impl Fn(&K) -> bool) -> Option<&mut Flight<K, V>> {
        self.table.find_mut(hash, |flight| flight.takes_newcomers() && matches(&flight.key))
    }

    fn get(&mut self, id: FlightId) -> Option<&mut Flight<K, V>> {
        self.table.find_mut(id.hash, |flight| flight.id == id)
    }

    #[inline]
    fn take(&mut self, id: FlightId) -> Option<Flight<K, V>> {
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

impl<K, V> Flight<K, V> {
    fn takes_newcomers(&self) -> bool {
        self.joinable && !self.began_in.is_some_and(Midstep::has_passed)
    }

    fn revoke(&mut self) {
        (self.joinable, self.storable) = (false, false);
    }
}
