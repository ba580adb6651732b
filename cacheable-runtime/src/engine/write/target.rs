//! A write that is prepared now and made later, alone or in one step with others.

use std::sync::Arc;

use crate::engine::Method;
use crate::engine::key::KeyOf;
use crate::shard::step::{self, Certainty, Write};
use crate::stats::Counter;
use crate::tier::{Announcement, Local, Receipt, Written};
use crate::time::Nanos;
use crate::types::{Key, Stored};

/// A write that this node makes, and so has to tell the others of.
pub(crate) trait Target: Write {
    fn announce(&self, certainty: Certainty, announcement: &mut Announcement);
}

/// Makes the writes here, and sends them to Redis along with what `announcement` has already.
pub(crate) fn as_one_step(
    targets: &[Box<dyn Target>],
    certainty: Certainty,
    mut announcement: Announcement,
) -> Receipt {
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
}

impl<B: Key, K: Key> Local<B, K> for Method<B, K> {
    fn write(self: Arc<Self>, written: Written<B, K>, doubt_lasts: Nanos) -> Box<dyn Write> {
        Box::new(MethodWrite { method: self, written, doubt_lasts })
    }
}

impl<B: Key, K: Key> MethodWrite<B, K> {
    fn key<'a>(&'a self, key: &'a Stored<B, K>) -> KeyOf<'a, B, K> {
        let key = <(B, K)>::view(key);
        KeyOf { method: &self.method, hash: self.method.hash(key), key }
    }

    /// Guards have no shards, so this goes with the first part.
    fn reach_guards(&self, doubt_until: Option<Nanos>) {
        if let Some(until) = doubt_until {
            match &self.written {
                Written::Key(key) => self.method.guards().doubt(self.key(key).hash, key, until),
                Written::All | Written::Unknown(_) => self.method.guards().doubt_any_key(until),
            }
        }
        let Some(guards) = self.method.guards.get() else { return };
        match &self.written {
            Written::Key(key) => self.key(key).admit(),
            Written::All => guards.open(None),
            Written::Unknown(bound) => guards.open(bound.as_ref().map(B::view)),
        }
    }
}

impl<B: Key, K: Key> Target for MethodWrite<B, K> {
    fn announce(&self, certainty: Certainty, announcement: &mut Announcement) {
        if let Some(tier) = &self.method.tier {
            let hold = if certainty == Certainty::InDoubt { self.doubt_lasts } else { 0 };
            tier.announce(&self.written, hold, announcement);
        }
    }
}

impl<B: Key, K: Key> Write for MethodWrite<B, K> {
    fn parts(&self) -> usize {
        if let Written::All = self.written { self.method.shards.count() } else { 1 }
    }

    fn begin(&self, part: usize, certainty: Certainty) {
        let Method { shards, core, .. } = &*self.method;
        let now = core.meter.clock.now();
        let doubt = (certainty == Certainty::InDoubt).then(|| now.saturating_add(self.doubt_lasts));
        if part == 0 {
            self.reach_guards(doubt);
        }
        let key = match &self.written {
            Written::Key(key) => Some(self.key(key)),
            Written::All => None,
            Written::Unknown(_) => return,
        };
        core.meter.add(Counter::Invalidations, (part == 0).into());
        let hash = key.as_ref().map(|key| key.hash);
        shards.lock_number(hash.map_or(part, |hash| shards.table.shard_of(hash)), |shard| {
            shard.holds.begin_step(hash);
            doubt.into_iter().for_each(|until| shard.holds.doubt(hash, until, now));
            match key {
                Some(key) => key.remove(shard),
                None => {
                    shard.flights.revoke_all();
                    core.preloads.void_all();
                    shard.store.clear();
                }
            }
        });
    }

    /// Flights that began during the step store nothing, and now they take no more waiters.
    fn end(&self, part: usize) {
        let Method { shards, core, .. } = &*self.method;
        match &self.written {
            Written::Key(key) => {
                let key = self.key(key);
                shards.lock(key.hash, |shard| {
                    shard.holds.end_step(Some(key.hash));
                    key.supersede(shard);
                });
            }
            Written::All => shards.lock_number(part, |shard| {
                shard.holds.end_step(None);
                shard.flights.revoke_all();
                core.preloads.void_all();
            }),
            Written::Unknown(_) => {}
        }
    }

    fn clean_up(&self, part: usize) {
        let core = &self.method.core;
        match self.written {
            Written::All => self.method.clean_up(part),
            _ => core.context.sweeper.help(core.meter.clock.now()),
        }
    }
}
