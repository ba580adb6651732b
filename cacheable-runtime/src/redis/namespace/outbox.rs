//! Writes on their way to Redis. They are sent in order, and again after an outage.
//!
//! The message alone is what invalidates an entry of format `c2`. A write also empties the keys that it
//! names, first, which voids their leases, frees their memory, and is what format `c1` relies on. With
//! several keys it holds them empty until it is announced, or a node of that format could rebuild one
//! from its own old copy of another.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::Cmd;

use super::{Namespace, Status};
use crate::dependency::Journal;
use crate::pattern::{Pattern, Patterns, simplify};
use crate::redis::format::message::{Change, Extent, FeedNote, Target};
use crate::redis::format::{names, token};
use crate::redis::server::commands;
use crate::tier::Receipt;

/// Past this many waiting patterns, the writes become a few wide ones.
const CAPACITY: usize = 10_000;
const PATTERNS_IF_COLLAPSED: usize = 256;

/// A long key counts once more for each of these.
const BYTES_PER_KEY: usize = 256;

const WEIGHT_PER_TRIP: usize = 200;

/// How long the writes of a dropped Cache wait for Redis to come back.
const LAST_CHANCE: Duration = Duration::from_secs(60);

pub(super) struct Outbox {
    queue: VecDeque<Write>,
    weight: usize,
    /// This node's writes by their serial numbers, from before it drops its own copies for them.
    own: Journal<u64>,
    unconfirmed: BTreeSet<u64>,
    last_serial: u64,
    last_queued: u64,
    last_confirmed: u64,
    sending: bool,
}

struct Write {
    /// Its place in the queue.
    number: u64,
    serial: Option<u64>,
    token: u64,
    change: Change,
    /// Until when it is in doubt.
    held_until: Instant,
}

impl Write {
    fn weight(&self) -> usize {
        let excess = |target: &Target| match &target.extent {
            Extent::Key(key) => key.len() / BYTES_PER_KEY,
            Extent::All | Extent::Guard => 0,
        };
        let Change { patterns, targets, .. } = &self.change;
        patterns.as_ref().map_or(1, Vec::len) + targets.iter().map(excess).sum::<usize>()
    }
}

impl Default for Outbox {
    fn default() -> Self {
        Self {
            queue: VecDeque::new(),
            weight: 0,
            own: Journal::new(CAPACITY),
            unconfirmed: BTreeSet::new(),
            last_serial: 0,
            last_queued: 0,
            last_confirmed: 0,
            sending: false,
        }
    }
}

impl Outbox {
    /// Returns the serial number of a new write.
    pub fn open(&mut self) -> u64 {
        self.last_serial += 1;
        self.unconfirmed.insert(self.last_serial);
        self.last_serial
    }

    pub fn mark(&mut self, serial: u64, patterns: &[Pattern]) {
        patterns.iter().for_each(|pattern| self.own.push(pattern.clone(), serial));
    }

    /// A read that starts now finds every write with a lower serial number in the stream.
    pub fn horizon(&self) -> u64 {
        self.unconfirmed.first().copied().unwrap_or(self.last_serial + 1)
    }

    /// Whether a write of this node's that a read may not have found reaches one of the patterns.
    pub fn reaches(&mut self, patterns: &[Pattern], horizon: u64) -> bool {
        horizon <= self.last_serial
            && patterns.iter().any(|read| self.own.reaching(read) >= horizon)
    }

    fn push(&mut self, serial: Option<u64>, change: Change, held_until: Instant) {
        self.last_queued += 1;
        let write = Write { number: self.last_queued, serial, token: token(), change, held_until };
        self.weight += write.weight();
        self.queue.push_back(write);
    }

    /// Replaces the waiting writes with one that covers them. Those in doubt stay apart, and exact while
    /// they are few, or their hold would spread to all that the others name.
    fn collapse(&mut self) {
        let (writes, now) = (mem::take(&mut self.queue), Instant::now());
        self.weight = 0;
        let notes: Vec<_> = writes.iter().filter_map(|write| write.change.note.clone()).collect();
        let (held, others): (Vec<_>, _) =
            writes.into_iter().partition(|write| write.held_until > now);
        if held.iter().map(Write::weight).sum::<usize>() <= CAPACITY / 2 {
            held.into_iter()
                .for_each(|write| self.push(write.serial, write.change, write.held_until));
        } else {
            self.push_merged(held);
        }
        self.push_merged(others);
        for is_ask in [true, false] {
            let note =
                notes.iter().rfind(|note| matches!(note, FeedNote::Ask(_)) == is_ask).cloned();
            note.into_iter().for_each(|note| {
                self.push(None, Change { note: Some(note), ..Change::default() }, now)
            });
        }
        // The order has changed, so no receipt may resolve before all of them have been sent.
        self.queue.iter_mut().rev().skip(1).for_each(|write| write.number = 0);
    }

    fn push_merged(&mut self, writes: Vec<Write>) {
        let Some(held_until) = writes.iter().map(|write| write.held_until).max() else { return };
        let serial = writes.iter().filter_map(|write| write.serial).min();
        let (mut patterns, mut methods) = (Patterns::new(), BTreeSet::new());
        for write in writes {
            write
                .serial
                .filter(|&it| Some(it) != serial)
                .inspect(|it| _ = self.unconfirmed.remove(it));
            patterns.extend(write.change.patterns.into_iter().flatten());
            methods.extend(write.change.targets.into_iter().map(|target| target.method));
        }
        simplify(&mut patterns, PATTERNS_IF_COLLAPSED);
        let targets =
            methods.into_iter().map(|method| Target { method, extent: Extent::All }).collect();
        self.push(
            serial,
            Change { patterns: Some(patterns.into_vec()), targets, ..Change::default() },
            held_until,
        );
    }

    fn take_trip(&mut self) -> Vec<Write> {
        let (mut trip, mut weight) = (Vec::new(), 0);
        while weight < WEIGHT_PER_TRIP
            && let Some(write) = self.queue.pop_front()
        {
            weight += write.weight();
            trip.push(write);
        }
        self.weight -= weight;
        self.sending = !trip.is_empty();
        trip
    }

    fn put_back(&mut self, trip: Vec<Write>) {
        for write in trip.into_iter().rev() {
            self.weight += write.weight();
            self.queue.push_front(write);
        }
    }

    fn confirm(&mut self, trip: &[Write]) {
        for write in trip {
            write.serial.inspect(|serial| _ = self.unconfirmed.remove(serial));
            self.last_confirmed = self.last_confirmed.max(write.number);
        }
    }
}

impl Namespace {
    /// Resolves once Redis has confirmed every write so far, or cannot be reached.
    pub fn flush(self: &Arc<Self>) -> Receipt {
        let number = self.state.lock().outbox.last_queued;
        let this = self.clone();
        Receipt::of(async move {
            this.until(|state| match &state.status {
                _ if state.outbox.last_confirmed >= number => Some(Ok(())),
                Status::CutOff(error) => Some(Err(error.clone())),
                _ => None,
            })
            .await
        })
    }

    pub(super) fn queue(self: &Arc<Self>, serial: Option<u64>, change: Change) {
        let outbox = &mut self.state.lock().outbox;
        let kind = |change: &Change| change.note.as_ref().map(mem::discriminant);
        match outbox.queue.back_mut() {
            // A later note says all that an earlier one of its kind does.
            Some(last) if change.note.is_some() && kind(&last.change) == kind(&change) => {
                last.change = change
            }
            _ => {
                let held_until = Instant::now() + change.hold;
                outbox.push(serial, change, held_until);
            }
        }
        if outbox.weight > CAPACITY {
            outbox.collapse();
        }
        if !mem::replace(&mut outbox.sending, true) {
            self.server().spawn(self.clone().send_writes());
        }
    }

    async fn send_writes(self: Arc<Self>) {
        loop {
            let live = self.until(|state| matches!(state.status, Status::Live).then_some(()));
            if tokio::time::timeout(LAST_CHANCE, live).await.is_err() {
                if Arc::strong_count(&self) == 1 {
                    return;
                }
                continue;
            }
            let mut trip = self.state.lock().outbox.take_trip();
            if trip.is_empty() {
                return;
            }
            if self.server().send(self.commands_for(&mut trip)).await.is_ok() {
                self.update(|state| state.outbox.confirm(&trip));
            } else {
                self.state.lock().outbox.put_back(trip);
                // The outage takes a moment to show in the status.
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }

    fn commands_for(&self, trip: &mut [Write]) -> Vec<Vec<Cmd>> {
        // Outlasts the trip, and ends by itself if this process does not.
        let step = self.server().settings.connect_timeout() * 3;
        let (mut voids, mut messages, mut releases) = (Vec::new(), Vec::new(), Vec::new());
        let mut emptied = HashSet::new();
        for Write { change, token, held_until, .. } in &mut *trip {
            change.hold = held_until.saturating_duration_since(Instant::now());
            messages.push(change.encode());
            let keys = change.targets.iter().filter_map(|target| match &target.extent {
                Extent::Key(key) => Some(names::entry(&self.name, &target.method, key)),
                Extent::All => Some(names::generation(&self.name, &target.method)),
                Extent::Guard => None,
            });
            for key in keys {
                if change.targets.len() > 1 {
                    voids.push(commands::void(&key, *token, change.hold.max(step)));
                    releases.push(commands::void(&key, *token, change.hold));
                } else if !change.hold.is_zero() || emptied.insert(key.clone()) {
                    voids.push(commands::void(&key, *token, change.hold));
                }
            }
        }
        let hold = trip.iter().map(|write| write.change.hold).max().unwrap_or_default();
        vec![voids, vec![self.append(&messages, hold)], releases]
    }
}
