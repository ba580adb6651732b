//! The in-flight table. A flight is the load of one key, and the callers that wait for it.
//!
//! The first caller to miss leads, and the others wait. A write revokes the flight: it still answers
//! those who joined it before, but takes nobody new and stores nothing. Storing the value and ending
//! the flight are one step under the shard's lock, so a caller always finds one or the other.

mod queue;

use std::any::Any;
use std::mem;
use std::num::NonZeroU64;
use std::sync::Arc;

use hashbrown::HashTable;
pub(crate) use queue::{Candidate, Exit, Join, Turn, WaitQueue, Waiter};

use crate::dependency::{Basis, Quality, Seq, Start, WriteFence};
use crate::limits::Unavailable;
use crate::time::{Clock, Nanos};
use crate::types::AnyValue;
use crate::wait::Progress;

/// A caller's error, in a form that callers of another error type can hold.
pub(crate) type SharedError = Arc<dyn Any + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Failure {
    Error(SharedError),
    Refused(Unavailable),
}

pub(crate) enum Outcome {
    Value(AnyValue, Box<Shared>),
    /// With the flight's `Start::since`.
    Failed(Failure, Seq),
    /// The flight ended with nothing to share.
    Retry,
}

/// What waiters need to know of a value.
pub(crate) struct Shared {
    pub basis: Basis,
    /// The next one when the flight began.
    pub fence: WriteFence,
}

impl Shared {
    /// Whether the value answers a call that began before `fence`.
    pub fn is_good_for(&self, fence: WriteFence) -> bool {
        self.basis.quality == Quality::Sound || fence <= self.fence
    }
}

/// Identifies one call that missed, in the whole process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LoaderId(pub NonZeroU64);

/// A call that loads, or would.
#[derive(Clone)]
pub(crate) struct Leader {
    pub id: LoaderId,
    /// `None` for a call that has its thread to itself.
    pub progress: Option<Arc<Progress>>,
    /// Stands for the types of the arguments that it skips, if it skips any.
    pub skipped: Option<NonZeroU64>,
    /// It has yet to get its permit from `Limits`.
    pub is_queued: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FlightId {
    pub hash: u64,
    serial: u64,
}

pub(crate) struct Flight<K> {
    pub id: FlightId,
    /// `None` once the store has taken it.
    pub key: Option<K>,
    pub joinable: bool,
    /// It began while a write of several targets, its key among them, was under way.
    closes_at_fence: bool,
    /// Zero if its value is not to be stored.
    pub cap: Nanos,
    pub start: Start,
    pub fence: WriteFence,
    callers: Callers,
}

/// Most flights have one caller, and so allocate nothing.
enum Callers {
    One { leader: Leader, since: Nanos },
    Many(Arc<WaitQueue>),
}

#[repr(C)]
pub(crate) struct Flights<K> {
    /// Where a flight goes if this is vacant, as it nearly always is.
    first: Option<Flight<K>>,
    issued: u64,
    others: HashTable<Flight<K>>,
}

impl<K> Default for Flights<K> {
    fn default() -> Self {
        Self { first: None, issued: 0, others: HashTable::new() }
    }
}

impl<K> Flights<K> {
    #[inline(always)]
    pub fn start(
        &mut self,
        hash: u64,
        key: K,
        cap: Nanos,
        closes_at_fence: bool,
        leader: impl FnOnce() -> Leader,
        start: Start,
    ) -> FlightId {
        self.issued += 1;
        let id = FlightId { hash, serial: self.issued };
        // Each arm builds the flight right in its place.
        match self.first {
            None => mem::forget(self.first.replace(Flight::new(
                id,
                key,
                cap,
                closes_at_fence,
                leader(),
                start,
            ))),
            Some(_) => {
                self.start_another(Flight::new(id, key, cap, closes_at_fence, leader(), start))
            }
        }
        id
    }

    #[inline(never)]
    fn start_another(&mut self, flight: Flight<K>) {
        self.others.insert_unique(flight.id.hash, flight, |flight| flight.id.hash);
    }

    #[inline(always)]
    fn find(&mut self, hash: u64, wanted: impl Fn(&Flight<K>) -> bool) -> Option<&mut Flight<K>> {
        match &mut self.first {
            Some(first) if first.id.hash == hash && wanted(first) => Some(first),
            _ if self.others.is_empty() => None,
            _ => self.others.find_mut(hash, wanted),
        }
    }

    #[inline(always)]
    pub fn joinable(&mut self, hash: u64, matches: impl Fn(&K) -> bool) -> Option<&mut Flight<K>> {
        self.find(hash, |flight| {
            flight.takes_newcomers() && flight.key.as_ref().is_some_and(&matches)
        })
    }

    #[inline(always)]
    pub fn get(&mut self, id: FlightId) -> Option<&mut Flight<K>> {
        self.find(id.hash, |flight| flight.id == id)
    }

    #[inline(always)]
    pub fn remove(&mut self, id: FlightId) -> Option<Flight<K>> {
        self.first.take_if(|first| first.id == id).or_else(|| self.remove_another(id))
    }

    /// `remove`, for a flight whose key has been taken.
    #[inline(always)]
    pub fn discard(&mut self, id: FlightId) {
        match &self.first {
            Some(first) if first.id == id => self.first = None,
            _ => drop(self.remove_another(id)),
        }
    }

    #[inline(never)]
    fn remove_another(&mut self, id: FlightId) -> Option<Flight<K>> {
        let (flight, _) = self.others.find_entry(id.hash, |flight| flight.id == id).ok()?.remove();
        if self.others.is_empty() {
            // A large batch is no reason to keep a large table.
            self.others.shrink_to(64, |flight| flight.id.hash);
        }
        Some(flight)
    }

    /// Revokes the flights of every key with this hash, which is safe to overdo.
    #[inline]
    pub fn revoke(&mut self, hash: u64) {
        let flights = self.first.iter_mut().chain(self.others.iter_hash_mut(hash));
        flights.filter(|flight| flight.id.hash == hash).for_each(Flight::revoke);
    }

    /// Makes a flight take no more callers, unless its key has another. Returns whether it did.
    pub fn close_if_alone(&mut self, id: FlightId) -> bool {
        let is_alone =
            self.find(id.hash, |other| other.id.hash == id.hash && other.id != id).is_none();
        self.get(id).filter(|_| is_alone).map(|flight| flight.joinable = false).is_some()
    }

    pub fn revoke_all(&mut self) {
        self.first.iter_mut().chain(&mut self.others).for_each(Flight::revoke);
    }
}

impl<K> Flight<K> {
    #[inline(always)]
    fn new(
        id: FlightId,
        key: K,
        cap: Nanos,
        closes_at_fence: bool,
        leader: Leader,
        start: Start,
    ) -> Self {
        let (callers, fence) = (Callers::One { leader, since: start.time }, WriteFence::next());
        Self { id, key: Some(key), joinable: true, closes_at_fence, cap, start, fence, callers }
    }

    fn takes_newcomers(&self) -> bool {
        self.joinable && !(self.closes_at_fence && self.fence.has_passed())
    }

    fn revoke(&mut self) {
        (self.joinable, self.cap) = (false, 0);
    }

    /// `None` if only one caller has ever been on this flight.
    #[inline]
    pub fn queue(&self) -> Option<&Arc<WaitQueue>> {
        match &self.callers {
            Callers::One { .. } => None,
            Callers::Many(queue) => Some(queue),
        }
    }

    /// Makes the flight ready for a second caller.
    pub fn share(&mut self, clock: &Clock) -> &Arc<WaitQueue> {
        if let Callers::One { leader, since } = &self.callers {
            self.callers = Callers::Many(WaitQueue::new(clock, leader.clone(), *since));
        }
        self.queue().expect("it has just been shared")
    }

    /// Notes that the leader has its permit. With several callers, it returns their queue to do that.
    pub fn confirm(&mut self, now: Nanos) -> Option<Arc<WaitQueue>> {
        if let Callers::One { leader, since } = &mut self.callers {
            (leader.is_queued, *since) = (false, now);
        }
        self.queue().cloned()
    }
}
