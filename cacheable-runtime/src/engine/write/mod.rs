//! Writes: invalidating, putting and clearing, so that nothing read before them is served after.
//!
//! A write of a key goes to the key's shard. It goes on to the tracker, as a pattern, only if other
//! entries may depend on that call.

mod patterns;
mod preload;
mod target;
mod transaction;

pub(crate) use patterns::PatternWrite;
pub(crate) use preload::PreloadId;
pub(super) use preload::Preloads;
pub(super) use target::{MethodWrite, Written};
pub(crate) use target::{Target, Targets, as_one_step, at_once};
pub use transaction::Transaction;

use super::given::Assumed;
use super::key::KeyOf;
use super::{AnyKey, Options};
use crate::dependency::{Seq, Start, Unfinished};
use crate::pattern::Pattern;
use crate::shard::{Insertion, Provenance, Shard};
use crate::stats::Counter;
use crate::tier::{Announcement, Receipt};
use crate::time::Nanos;
use crate::types::key::size_of_key;
use crate::types::{Key, Stored, ValueSlot};

/// Takes a key's write on to its dependents when dropped, and so even if a value's `Drop` panics.
struct ToDependents<'a>(&'a dyn AnyKey, Nanos);

impl Drop for ToDependents<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.core().note_write(self.1) {
            drop(write_call(self.0, self.1));
        }
    }
}

#[inline(never)]
fn write_call(key: &dyn AnyKey, now: Nanos) -> Unfinished<'_> {
    key.core().context.tracker.write(&[key.call()], None, now)
}

impl<B: Key, K: Key> KeyOf<'_, B, K> {
    #[inline]
    pub fn invalidate(&self) -> Receipt {
        let (core, announcement) = (&self.method.core, self.announce());
        let now = core.meter.clock.now();
        self.admit();
        {
            let _then = ToDependents(self, now);
            self.method.shards.lock(self.hash, |shard| self.remove(shard, now));
        }
        core.meter.count(Counter::Invalidations);
        let receipt = announcement.send();
        core.context.sweeper.help(now);
        receipt
    }

    /// The same, with the pattern that dependents and other nodes are to hear.
    #[cold]
    pub fn invalidate_as(&self, call: Pattern) {
        let (context, mut announcement) = (&self.method.core.context, Announcement::default());
        let now = context.clock.now();
        self.add_as(call.clone(), &mut announcement, 0);
        self.admit();
        self.method.shards.lock(self.hash, |shard| self.remove(shard, now));
        drop(context.tracker.write(&[call], None, now));
        announcement.send();
    }

    pub fn overwrite(&self, value: &mut dyn ValueSlot, options: &Options) -> Receipt {
        let (core, announcement) = (&self.method.core, self.announce());
        let now = core.meter.clock.now();
        let assumed = core.assume_calls();
        self.admit();
        // Such an entry depends on its own call, so a write after the store would remove it.
        let before = (core.is_indexed || assumed.0.is_some()).then(|| write_call(self, now));
        let after = before.is_none().then(|| ToDependents(self, now));
        self.store(value, options, &assumed, Start { since: Seq::MAX, time: now }, |shard| {
            self.supersede(shard, now);
            let cap = shard.caps.for_given(self.hash, now);
            if cap.min(core.cap_for(&assumed)) > now && !core.is_off() {
                return cap;
            }
            self.remove(shard, now);
            0
        });
        drop((before, after));
        announcement.send()
    }

    /// Stores a value that no load brought. `cap` runs under the lock.
    fn store(
        &self,
        value: &mut dyn ValueSlot,
        options: &Options,
        assumed: &Assumed,
        start: Start,
        cap: impl Fn(&mut Shard<'_, Stored<B, K>>) -> Nanos,
    ) -> bool {
        let (core, hash) = (&self.method.core, self.hash);
        let now = core.meter.clock.now();
        let retention = options.retention(value.item(), options.life_of(value.item()), now);
        let basis = (self as &dyn AnyKey).basis(value.item(), assumed.0.as_ref());
        let mut key = size_of_key(self.key).map(|_| <(B, K)>::store(self.key));
        core.meter.add(Counter::OversizedKeys, key.is_none().into());
        let admission = self.method.shards.lock_with_room(hash, |shard, may_ask| {
            let cap = cap(shard).min(core.cap_while_off());
            let provenance = Provenance { basis: basis.as_ref(), start, is_loaded: false, cap };
            shard.store.insert::<(B, K)>(
                (hash, &mut key),
                value,
                retention.as_ref(),
                &provenance,
                may_ask,
            )
        });
        core.meter
            .add(Counter::OversizedValues, (admission.insertion == Insertion::TooHeavy).into());
        core.context.sweeper.help(now);
        admission.insertion == Insertion::Stored
    }

    #[inline]
    fn announce(&self) -> Announcement {
        let mut announcement = Announcement::default();
        if self.method.core.context.has_other_nodes() {
            self.add_to(&mut announcement, 0);
        }
        announcement
    }

    #[inline(never)]
    fn add_to(&self, announcement: &mut Announcement, hold: Nanos) {
        self.add_as(self.call(), announcement, hold);
    }

    fn add_as(&self, call: Pattern, announcement: &mut Announcement, hold: Nanos) {
        self.method.core.context.announce(&[call], hold, announcement);
        if let Some(tier) = &self.method.tier {
            tier.announce_key(self.key, self.method.has_views(), announcement);
        }
    }

    /// Readers take no lock, so the guard must know the key before its entry goes.
    #[inline]
    fn admit(&self) {
        if let Some(guards) = self.method.guards.get() {
            guards.admit(self.key);
        }
    }

    /// Keeps whatever has read the key already from storing it, and what reads it soon from lasting.
    #[inline]
    fn supersede(&self, shard: &mut Shard<'_, Stored<B, K>>, now: Nanos) {
        shard.flights.revoke(self.hash);
        shard.caps.settle(Some(self.hash), now);
        self.method.core.preloads.skip(self.hash);
    }

    #[inline]
    fn remove(&self, shard: &mut Shard<'_, Stored<B, K>>, now: Nanos) {
        self.supersede(shard, now);
        if let Some(entry) = shard.store.find(self.hash, |stored| self.matches(stored)) {
            shard.store.remove(entry);
        }
    }
}
