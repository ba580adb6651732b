//! Writes: invalidating, putting and clearing, so that nothing read before them is served after.

mod preload;
mod target;

pub(crate) use preload::PreloadId;
pub(super) use preload::Preloads;
pub(super) use target::MethodWrite;
pub(crate) use target::{Target, as_one_step};

use super::Options;
use super::key::KeyOf;
use crate::shard::{Insertion, Shard};
use crate::stats::Counter;
use crate::tier::{Announcement, Receipt};
use crate::types::key::size_of_key;
use crate::types::{Key, Stored, ValueSlot};

impl<B: Key, K: Key> KeyOf<'_, B, K> {
    #[inline]
    pub fn invalidate(&self) -> Receipt {
        let (core, announcement) = (&self.method.core, self.announce());
        self.admit();
        self.method.shards.lock(self.hash, |shard| self.remove(shard));
        core.meter.count(Counter::Invalidations);
        let receipt = announcement.send();
        core.context.sweeper.help(core.meter.clock.now());
        receipt
    }

    pub fn overwrite(&self, value: &mut dyn ValueSlot, options: &Options) -> Receipt {
        let announcement = self.announce();
        self.admit();
        self.store(value, options, |shard, now| {
            self.supersede(shard);
            if !shard.holds.cover(self.hash, now) && !self.method.core.context.disabled {
                return true;
            }
            self.remove(shard);
            false
        });
        announcement.send()
    }

    /// Stores a value that no load brought, if `may_store` says so under the lock.
    fn store(
        &self,
        value: &mut dyn ValueSlot,
        options: &Options,
        may_store: impl Fn(&mut Shard<'_, Stored<B, K>>, u64) -> bool,
    ) -> bool {
        let core = &self.method.core;
        let now = core.meter.clock.now();
        let retention = options.retention(value.item(), options.life_of(value.item()), now);
        let mut key = size_of_key(self.key).map(|_| <(B, K)>::store(self.key));
        core.meter.add(Counter::OversizedKeys, key.is_none().into());
        let insertion = self.method.shards.lock_with_room(self.hash, |shard, may_ask| {
            if !may_store(shard, now) {
                return Ok(Insertion::NotStored);
            }
            shard.store.insert::<(B, K)>(self.hash, &mut key, value, retention.as_ref(), may_ask)
        });
        core.meter.add(Counter::OversizedValues, (insertion == Insertion::TooHeavy).into());
        core.context.sweeper.help(now);
        insertion == Insertion::Stored
    }

    #[inline]
    fn announce(&self) -> Announcement {
        let mut announcement = Announcement::default();
        if let Some(tier) = &self.method.tier {
            tier.announce_key(self.key, 0, &mut announcement);
        }
        announcement
    }

    /// Readers take no lock, so the guard must know the key before its entry goes.
    #[inline]
    fn admit(&self) {
        if let Some(guards) = self.method.guards.get() {
            guards.admit(self.hash, self.key);
        }
    }

    /// Keeps whatever has read the key already from storing it.
    #[inline]
    fn supersede(&self, shard: &mut Shard<'_, Stored<B, K>>) {
        shard.flights.revoke(self.hash);
        self.method.core.preloads.skip(self.hash);
    }

    #[inline]
    fn remove(&self, shard: &mut Shard<'_, Stored<B, K>>) {
        self.supersede(shard);
        if let Some(entry) = shard.store.find(self.hash, |stored| self.matches(stored)) {
            shard.store.remove(entry);
        }
    }
}
