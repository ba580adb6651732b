//! Writes: invalidating, putting and clearing, so that nothing read before them is served after.

mod eviction;
mod holds;
mod preload;
mod receipt;
mod step;

pub use eviction::{Eviction, InvalidateOnDrop, UnknownKey};
use foldhash::quality::RandomState;
pub(crate) use holds::Holds;
pub use preload::Preload;
pub(crate) use preload::{PreloadId, Preloads};
pub use receipt::Receipt;
pub(crate) use step::{
    Certainty, Midstep, Target, Write, as_one_step, as_one_step_with, in_this_process,
};

use crate::lockfree::Parcel;
use crate::method::{Method, Options, State, View};
use crate::tier::{Announcement, Written};
use crate::types::Key;

impl<B: Key, K: Key> Method<B, K> {
    pub fn invalidate(&self, key: View<'_, B, K>) -> Receipt {
        let (hash, announcement) = (self.hash(key), self.announce(key));
        self.locked(|state| state.invalidate(&self.hasher, hash, key));
        announcement.send()
    }

    pub fn put(&self, key: View<'_, B, K>, value: &mut dyn Parcel, options: &Options) -> Receipt {
        let Some(stored) = self.own(key).filter(|_| !self.core.context.disabled) else {
            return self.invalidate(key);
        };
        let (hash, now) = (self.hash(key), self.core.context.clock.now());
        let terms = options.terms_for_new(value.item(), now);
        let mut stored = Some(stored);
        let announcement = self.announce(key);
        self.locked(|state| {
            if state.holds.cover(hash, now) {
                return state.invalidate(&self.hasher, hash, key);
            }
            state.note_write(&self.hasher, hash, key);
            state.store.replace::<(B, K)>(hash, &mut stored, value, terms.as_ref());
        });
        announcement.send()
    }

    #[inline]
    fn announce(&self, key: View<'_, B, K>) -> Announcement {
        let mut announcement = Announcement::default();
        if let Some(tier) = &self.tier {
            tier.announce(Written::Key(key), 0, &mut announcement);
        }
        announcement
    }
}

impl<B: Key, K: Key> State<B, K> {
    /// Tells everything that may hold an older idea of the key, apart from the store.
    #[inline]
    fn note_write(&mut self, hasher: &RandomState, hash: u64, key: View<'_, B, K>) {
        // Readers take no lock, so the guard must know the key before its entry goes.
        self.admit(hasher, hash, key);
        self.flights.revoke(hash);
        self.preloads.skip(hash);
    }

    #[inline]
    fn invalidate(&mut self, hasher: &RandomState, hash: u64, key: View<'_, B, K>) {
        self.note_write(hasher, hash, key);
        if let Some(entry) = self.store.find(hash, |stored| <(B, K)>::matches(key, stored)) {
            self.store.remove(entry);
        }
    }

    fn clear(&mut self) {
        self.open_guards(None);
        self.flights.revoke_all();
        self.preloads.void_all();
        self.store.clear();
    }
}
