//! A write that is prepared now and made later, alone or in one step with others.

use std::sync::Arc;

use super::transaction;
use crate::dependency::Unfinished;
use crate::engine::Method;
use crate::engine::audit::Intent;
use crate::engine::key::KeyOf;
use crate::shard::step::{self, Certainty, Write};
use crate::stats::Counter;
use crate::tier::Local;
use crate::tier::{Announcement, Receipt};
use crate::time::Nanos;
use crate::types::{Key, Stored};

/// A write that this node makes, and so has to tell the others of.
pub(crate) trait Target: Write {
    fn announce(&self, certainty: Certainty, announcement: &mut Announcement);
}

pub(crate) type Targets = Vec<Box<dyn Target>>;

/// Makes the writes here and sends them to Redis, or leaves that to the transaction that is running.
pub(crate) fn as_one_step(targets: Targets, certainty: Certainty) -> Receipt {
    let targets = transaction::defer(targets, certainty).filter(|it| !it.is_empty());
    targets.map_or_else(Receipt::default, |targets| at_once(targets, certainty))
}

/// The same, even inside a transaction.
pub(crate) fn at_once(targets: Targets, certainty: Certainty) -> Receipt {
    let mut announcement = Announcement::default();
    targets.iter().for_each(|target| target.announce(certainty, &mut announcement));
    step::run(targets.iter().map(|target| &**target as &dyn Write), certainty);
    announcement.send()
}

/// The keys of one method that a write reaches.
pub(in crate::engine) struct MethodWrite<B: Key, K: Key> {
    pub method: Arc<Method<B, K>>,
    pub written: Written<B, K>,
    /// How long a write in doubt holds them.
    pub doubt_lasts: Nanos,
    pub _intent: Option<Intent>,
}

pub(in crate::engine) enum Written<B: Key, K: Key> {
    Key(Arc<Stored<B, K>>),
    All,
}

impl<B: Key, K: Key> MethodWrite<B, K> {
    fn key<'a>(&'a self, key: &'a Stored<B, K>) -> KeyOf<'a, B, K> {
        let key = <(B, K)>::view(key);
        KeyOf { method: &self.method, hash: self.method.hash(key), key }
    }

    /// The shards come first, and then the tracker.
    fn shards(&self) -> usize {
        if let Written::All = self.written { self.method.shards.count() } else { 1 }
    }

    /// Guards have no shards, so this goes with the first part.
    fn reach_guards(&self, doubt_until: Option<Nanos>) {
        if let Some(until) = doubt_until {
            match &self.written {
                Written::Key(key) => self.method.guards().doubt(self.key(key).hash, key, until),
                Written::All => self.method.guards().doubt_any_key(until),
            }
        }
        let Some(guards) = self.method.guards.get() else { return };
        match &self.written {
            Written::Key(key) => self.key(key).admit(),
            Written::All => guards.open(),
        }
    }

    fn reach_dependents(&self, doubt: Option<Nanos>, now: Nanos) -> Option<Unfinished<'_>> {
        let core = &self.method.core;
        core.note_write(now).then(|| {
            let calls = match &self.written {
                Written::Key(key) => self.method.call(self.key(key).key),
                Written::All => core.calls.all(None),
            };
            core.context.tracker.write(&[calls], doubt, now)
        })
    }
}

impl<B: Key, K: Key> Target for MethodWrite<B, K> {
    fn announce(&self, certainty: Certainty, announcement: &mut Announcement) {
        let (core, hold) = (&self.method.core, certainty.doubt(self.doubt_lasts).unwrap_or(0));
        match &self.written {
            _ if !core.context.has_other_nodes() => {}
            Written::Key(key) => self.key(key).add_to(announcement, hold),
            Written::All => core.context.announce(&[core.calls.all(None)], hold, announcement),
        }
    }
}

impl<B: Key, K: Key> Write for MethodWrite<B, K> {
    fn parts(&self) -> usize {
        self.shards() + 1
    }

    fn begin(&self, part: usize, certainty: Certainty) -> Option<Unfinished<'_>> {
        let Method { shards, core, .. } = &*self.method;
        let (now, doubt) = (core.meter.clock.now(), certainty.doubt(self.doubt_lasts));
        if part == self.shards() {
            return self.reach_dependents(doubt, now);
        }
        if part == 0 {
            self.reach_guards(doubt.map(|lasts| now.saturating_add(lasts)));
            core.meter.count(Counter::Invalidations);
        }
        let key = match &self.written {
            Written::Key(key) => Some(self.key(key)),
            Written::All => None,
        };
        let hash = key.as_ref().map(|key| key.hash);
        shards.lock_number(hash.map_or(part, |hash| shards.table.shard_of(hash)), |shard| {
            shard.caps.begin_step(hash);
            doubt.into_iter().for_each(|lasts| shard.caps.doubt(hash, lasts, now));
            match key {
                Some(key) => key.remove(shard, now),
                None => {
                    shard.flights.revoke_all();
                    shard.caps.settle(None, now);
                    core.preloads.void_all();
                    shard.store.clear();
                }
            }
        });
        None
    }

    /// Flights that began during the step store nothing, and now they take no more waiters.
    fn end(&self, part: usize) {
        let Method { shards, core, .. } = &*self.method;
        match &self.written {
            _ if part == self.shards() => {}
            Written::Key(key) => {
                let key = self.key(key);
                shards.lock(key.hash, |shard| {
                    shard.caps.end_step(Some(key.hash));
                    shard.flights.revoke(key.hash);
                    core.preloads.skip(key.hash);
                });
            }
            Written::All => shards.lock_number(part, |shard| {
                shard.caps.end_step(None);
                shard.flights.revoke_all();
                core.preloads.void_all();
            }),
        }
    }

    fn clean_up(&self, part: usize) {
        let core = &self.method.core;
        match self.written {
            _ if part == self.shards() => core.context.sweeper.help(core.meter.clock.now()),
            Written::All => self.method.clean_up(part),
            Written::Key(_) => {}
        }
    }
}
