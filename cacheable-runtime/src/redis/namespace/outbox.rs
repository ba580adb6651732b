//! Writes on their way to Redis. They are sent in order, and again after an outage.
//!
//! A write empties its keys and only then is announced, so a node that gets the message cannot
//! read the old entry again. With several keys it also holds them empty until it is announced:
//! otherwise a node could rebuild one from its own old copy of another.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::Cmd;

use super::{Namespace, Status};
use crate::redis::format::message::{self, Change, EVERY_METHOD, Extent, Target};
use crate::redis::format::{names, token};
use crate::redis::server::commands;
use crate::tier::Receipt;

/// Past this many waiting keys, the writes become one `clear`.
const CAPACITY: usize = 10_000;

/// A long key counts once more for each of these.
const BYTES_PER_KEY: usize = 256;

const KEYS_PER_TRIP: usize = 200;

/// How long the writes of a dropped Cache wait for Redis to come back.
const LAST_CHANCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Outbox {
    queue: VecDeque<Write>,
    weight: usize,
    /// How many writes that Redis has not confirmed name each target.
    unconfirmed: HashMap<Target, usize>,
    last_queued: u64,
    last_confirmed: u64,
    sending: bool,
}

struct Write {
    number: u64,
    token: u64,
    targets: Vec<Target>,
    /// Until when nobody may store the keys.
    held_until: Instant,
}

impl Write {
    fn weight(&self) -> usize {
        let weigh = |target: &Target| match &target.extent {
            Extent::Key(key) => 1 + key.len() / BYTES_PER_KEY,
            Extent::All | Extent::Guard => 1,
        };
        self.targets.iter().map(weigh).sum()
    }
}

impl Outbox {
    /// Whether Redis may still hold what a write in this process has invalidated.
    pub fn is_unconfirmed(&self, method: &str, key: &str) -> bool {
        let names = |method: &str, extent| {
            let method = method.to_owned();
            self.unconfirmed.contains_key(&Target { method, extent })
        };
        !self.unconfirmed.is_empty()
            && (names(EVERY_METHOD, Extent::All)
                || names(method, Extent::All)
                || names(method, Extent::Key(key.to_owned())))
    }

    pub fn mark(&mut self, targets: &[Target]) {
        for target in targets {
            *self.unconfirmed.entry(target.clone()).or_default() += 1;
        }
    }

    fn unmark(&mut self, targets: &[Target]) {
        for target in targets {
            match self.unconfirmed.get_mut(target) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.unconfirmed.remove(target)),
            }
        }
    }

    fn push(&mut self, targets: Vec<Target>, held_until: Instant) {
        self.last_queued += 1;
        let write = Write { number: self.last_queued, token: token(), targets, held_until };
        self.weight += write.weight();
        self.queue.push_back(write);
    }

    /// Replaces the waiting writes with one that clears every method they name.
    fn collapse(&mut self) {
        let writes = std::mem::take(&mut self.queue);
        let methods = writes.iter().flat_map(|w| &w.targets).map(|t| &t.method);
        let clears = HashSet::<_>::from_iter(methods)
            .into_iter()
            .map(|method| Target { method: method.clone(), extent: Extent::All });
        let clears: Vec<_> = clears.collect();
        self.mark(&clears);
        for write in &writes {
            self.unmark(&write.targets);
        }
        self.weight = 0;
        let holds = writes.iter().map(|write| write.held_until);
        self.push(clears, holds.fold(Instant::now(), Instant::max));
    }

    fn take_trip(&mut self) -> Vec<Write> {
        let (mut trip, mut weight) = (Vec::new(), 0);
        while weight < KEYS_PER_TRIP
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
            self.unmark(&write.targets);
            self.last_confirmed = write.number;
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

    /// The targets must have been marked.
    pub(super) fn queue(self: &Arc<Self>, change: Change) {
        let outbox = &mut self.state.lock().outbox;
        outbox.push(change.targets, Instant::now() + change.hold);
        if outbox.weight > CAPACITY {
            outbox.collapse();
        }
        if !std::mem::replace(&mut outbox.sending, true) {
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
            let trip = self.state.lock().outbox.take_trip();
            if trip.is_empty() {
                return;
            }
            if self.server().send(self.commands_for(&trip)).await.is_ok() {
                self.update(|state| state.outbox.confirm(&trip));
            } else {
                self.state.lock().outbox.put_back(trip);
                // The outage takes a moment to show in the status.
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }

    fn commands_for(&self, trip: &[Write]) -> Vec<Vec<Cmd>> {
        // Outlasts the trip, and ends by itself if this process does not.
        let step = self.server().settings.connect_timeout() * 3;
        let (mut voids, mut messages, mut releases) = (Vec::new(), Vec::new(), Vec::new());
        for write in trip {
            let keys = write.targets.iter().filter_map(|target| match &target.extent {
                Extent::Key(key) => Some(names::entry(&self.name, &target.method, key)),
                Extent::All => Some(names::generation(&self.name, &target.method)),
                Extent::Guard => None,
            });
            let hold = write.held_until.saturating_duration_since(Instant::now());
            messages.push(message::encode(&write.targets, hold));
            for key in keys {
                if write.targets.len() > 1 {
                    voids.push(commands::void(&key, write.token, hold.max(step)));
                    releases.push(commands::void(&key, write.token, hold));
                } else {
                    voids.push(commands::void(&key, write.token, hold));
                }
            }
        }
        let announce = commands::append(&self.stream, &self.node, &messages);
        vec![voids, vec![announce], releases]
    }
}
