//! Decides which entry leaves a full cache.
//!
//! A hit only bumps the entry's `uses`; all the rest happens here, on misses. The shape is
//! S3-FIFO's (Yang et al., SOSP 2023). A new value waits in *probation*, a FIFO queue. If it is
//! used there it moves to *main*, a CLOCK whose hand takes one use from each entry it passes
//! and evicts the first that has none. If not, it leaves, and only a *ghost* of its key stays.
//!
//! Two things differ from S3-FIFO:
//!
//! - A key that returns as a ghost has to earn main. As in LIRS (Jiang and Zhang, 2002), it must
//!   have come back sooner than main's entries are required to, and then the hand must find an
//!   idle entry within a few steps, unless the key came back almost at once. A loop larger than
//!   the cache thus keeps a fixed part of itself cached, where it would otherwise push out each
//!   key just before its turn.
//! - Probation's share of the capacity follows the workload, from almost none when popularity is
//!   stable to almost all when only recency counts. See [`balance`].
//!
//! Null markers have a CLOCK of their own and affect nothing else.

mod balance;
mod ghosts;
mod queues;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use balance::Balance;
use ghosts::{Ghosts, History};
use queues::{Place, Queue, Queues};

/// Where an entry's count of uses saturates. More would keep yesterday's hot keys for too long.
pub(crate) const MAX_USES: u8 = 4;

/// How far the hand looks for an idle entry on behalf of a key that has returned.
const CHALLENGE_STEPS: usize = 4;

/// How many used entries a search spares before it settles for one. This bounds the pause, also
/// while other threads keep using entries.
const MAX_STEPS: usize = 256;

/// Values and null markers are bounded, and so evicted, separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Value,
    Null,
}

/// What the policy reads from the store. Hash and weight are those the entry was inserted with.
pub(crate) trait Entries {
    fn uses(&self, id: u32) -> &AtomicU8;
    fn hash(&self, id: u32) -> u32;
    fn weight(&self, id: u32) -> u32;
}

/// The eviction order of one store's entries, which it knows by their dense slab indices.
pub(crate) struct Policy {
    queues: Queues,
    ghosts: Ghosts,
    balance: Balance,
    probation_weight: u64,
    main_weight: u64,
}

impl Policy {
    /// `capacity` is the bound on the values' total weight. Allocates nothing.
    pub fn new(capacity: u64) -> Self {
        Self {
            queues: Queues::default(),
            ghosts: Ghosts::new(),
            balance: Balance::new(capacity),
            probation_weight: 0,
            main_weight: 0,
        }
    }

    /// Gives back memory, given that every id is below `end`. With few entries left, all that is
    /// known of past evictions goes too.
    pub fn shrink(&mut self, end: u32) {
        self.queues.shrink(end);
        if self.ghosts.is_oversized_for(self.values()) {
            (self.ghosts, self.balance) = (Ghosts::new(), Balance::new(self.balance.capacity()));
        }
    }

    #[inline]
    fn values(&self) -> u32 {
        self.queues.len(Queue::Probation) + self.queues.len(Queue::Main)
    }

    /// Admits an entry, for which the caller has already made room.
    #[inline(always)]
    pub fn insert(&mut self, id: u32, hash: u32, weight: u32, kind: Kind) {
        if kind == Kind::Null {
            return self.queues.push(id, Place::Null);
        }
        self.balance.missed(hash, weight);
        let main_has_room = self.main_weight + u64::from(weight) <= self.balance.main_share();
        let place = match self.ghosts.take(hash) {
            Some(History::Proven) => Place::Main,
            Some(History::Untried) if main_has_room => Place::Main,
            Some(History::Untried) => Place::Returned,
            // Until the first eviction, there is nobody to compete with.
            None if !self.ghosts.is_allocated() && main_has_room => Place::Main,
            None => Place::New,
        };
        self.link(id, weight, place);
    }

    /// Gives the place of the value `old` to `new`, a value of the same key.
    pub fn replace(&mut self, old: u32, new: u32, old_weight: u32, new_weight: u32) {
        let place = self.queues.replace(old, new);
        if let Some(total) = self.weight_of(place) {
            *total = *total - u64::from(old_weight) + u64::from(new_weight);
        }
    }

    /// Forgets an invalidated or expired entry. A value from main goes back there if reloaded soon.
    #[inline]
    pub fn remove(&mut self, id: u32, hash: u32, weight: u32) {
        match self.unlink(id, weight) {
            Place::Main => self.ghosts.add(hash, History::Proven),
            Place::New | Place::Returned => self.ghosts.add(hash, History::Untried),
            Place::Null => {}
        }
    }

    /// Forgets and returns the entry of this kind that is least worth keeping, if there is any.
    #[inline(always)]
    pub fn evict(&mut self, kind: Kind, entries: &impl Entries) -> Option<u32> {
        match kind {
            Kind::Value => self.evict_value(entries),
            Kind::Null => {
                self.seek_idle(Queue::Nulls, MAX_STEPS, entries);
                let id = self.queues.front(Queue::Nulls)?;
                self.queues.unlink(id);
                Some(id)
            }
        }
    }

    #[inline(always)]
    fn evict_value(&mut self, entries: &impl Entries) -> Option<u32> {
        let values = self.values();
        if self.ghosts.resize_for(values) {
            self.balance.resize_for(values);
        }

        let mut promoted = 0;
        while let Some(id) = self.next_on_trial() {
            let weight = entries.weight(id);
            let place = self.unlink(id, weight);
            let used = entries.uses(id).load(Relaxed) > 0;
            self.balance.trial_ended(used);

            if used && promoted < MAX_STEPS {
                entries.uses(id).store(0, Relaxed);
                self.link(id, weight, Place::Main);
                promoted += 1;
            } else if place == Place::Returned && self.challenge(entries) {
                self.link(id, weight, Place::Main);
                break;
            } else {
                let hash = entries.hash(id);
                self.ghosts.add(hash, History::Untried);
                self.balance.evicted_from_probation(hash);
                return Some(id);
            }
        }
        self.evict_from_main(entries)
    }

    /// The oldest entry in probation, unless it is main that has to shrink.
    #[inline]
    fn next_on_trial(&self) -> Option<u32> {
        let is_full = self.probation_weight >= self.balance.probation_share();
        self.queues.front(Queue::Probation).filter(|_| is_full || self.queues.len(Queue::Main) == 0)
    }

    /// Whether main has an idle entry close at hand, to give up for a key that has returned.
    fn challenge(&mut self, entries: &impl Entries) -> bool {
        let steps = self.seek_idle(Queue::Main, CHALLENGE_STEPS, entries);
        let len = self.queues.len(Queue::Main);
        self.ghosts.age(steps, len.max(1));
        steps < CHALLENGE_STEPS && len > 0
    }

    /// Leaves no ghost: the key has just failed the very test that a ghost's return stands for.
    fn evict_from_main(&mut self, entries: &impl Entries) -> Option<u32> {
        self.seek_idle(Queue::Main, MAX_STEPS, entries);
        let id = self.queues.front(Queue::Main)?;
        // One step however long the search, which would else outlive the ghosts of a new working set.
        self.ghosts.age(1, self.queues.len(Queue::Main));
        self.unlink(id, entries.weight(id));
        self.balance.evicted_from_main(entries.hash(id));
        Some(id)
    }

    /// Moves a CLOCK's hand to an idle entry, but by at most `limit`. Returns how far it moved.
    fn seek_idle(&mut self, queue: Queue, limit: usize, entries: &impl Entries) -> usize {
        let mut steps = 0;
        while steps < limit
            && let Some(uses) = self.queues.front(queue).map(|id| entries.uses(id))
            && let Some(fewer) = uses.load(Relaxed).checked_sub(1)
        {
            // Overwriting a concurrent hit is harmless, and cheaper than a locked update.
            uses.store(fewer, Relaxed);
            self.queues.rotate(queue);
            steps += 1;
        }
        steps
    }

    #[inline(always)]
    fn link(&mut self, id: u32, weight: u32, place: Place) {
        self.queues.push(id, place);
        if let Some(total) = self.weight_of(place) {
            *total += u64::from(weight);
        }
    }

    #[inline(always)]
    fn unlink(&mut self, id: u32, weight: u32) -> Place {
        let place = self.queues.unlink(id);
        if let Some(total) = self.weight_of(place) {
            *total -= u64::from(weight);
        }
        place
    }

    #[inline]
    fn weight_of(&mut self, place: Place) -> Option<&mut u64> {
        match place.queue() {
            Queue::Probation => Some(&mut self.probation_weight),
            Queue::Main => Some(&mut self.main_weight),
            Queue::Nulls => None,
        }
    }
}
