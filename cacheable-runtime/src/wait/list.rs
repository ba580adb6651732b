//! Waiters in their order of arrival, and the offers that they have been made.

use std::collections::BTreeMap;
use std::task::Waker;

use super::{STALL, Wakeups};
use crate::time::Nanos;

/// A waiter's number in its list. It keeps it even while it is passed over.
pub(crate) type WaiterId = u64;

pub(crate) struct WaitList<T> {
    waiters: BTreeMap<u64, Waiting<T>>,
    issued: u64,
    offers: usize,
}

struct Waiting<T> {
    data: T,
    waker: Waker,
    offered_at: Option<Nanos>,
}

impl<T> Default for WaitList<T> {
    fn default() -> Self {
        Self { waiters: BTreeMap::new(), issued: 0, offers: 0 }
    }
}

impl<T> WaitList<T> {
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// How many waiters have been woken and not yet polled.
    pub fn offers(&self) -> usize {
        self.offers
    }

    /// Takes a waiter out, and returns whether it had been offered a turn. Its waker is handed
    /// back, since dropping one can drop its task.
    pub fn remove(&mut self, id: Option<WaiterId>, old_waker: &mut Option<Waker>) -> bool {
        let Some(number) = id else { return false };
        // One that is missing has been passed over, which happens only after an offer.
        let Some(waiter) = self.waiters.remove(&number) else { return true };
        self.offers -= usize::from(waiter.offered_at.is_some());
        *old_waker = Some(waiter.waker);
        waiter.offered_at.is_some()
    }

    /// Adds a waiter that is not in the list, at its old place if it has one.
    pub fn insert(&mut self, id: &mut Option<WaiterId>, data: T, waker: Waker) {
        let number = *id.get_or_insert_with(|| {
            self.issued += 1;
            self.issued
        });
        self.waiters.insert(number, Waiting { data, waker, offered_at: None });
    }

    /// Wakes up to `count` more waiters that `wants_turn` accepts, from the front of the list.
    pub fn offer_oldest(
        &mut self,
        count: usize,
        now: Nanos,
        wakeups: &mut Wakeups,
        wants_turn: impl FnMut(&T) -> bool,
    ) {
        self.offers += offer(self.waiters.values_mut(), count, now, wakeups, wants_turn);
    }

    /// The same from the back.
    pub fn offer_newest(
        &mut self,
        count: usize,
        now: Nanos,
        wakeups: &mut Wakeups,
        wants_turn: impl FnMut(&T) -> bool,
    ) {
        self.offers += offer(self.waiters.values_mut().rev(), count, now, wakeups, wants_turn);
    }

    /// Takes out the waiters that have ignored an offer; each comes back when it is polled. Where
    /// there is one there may be many, so all the others are then woken too.
    pub fn pass_over_stalled(&mut self, now: Nanos, wakeups: &mut Wakeups) {
        if self.offers == 0 {
            return;
        }
        let is_stalled = |_: &u64, waiter: &mut Waiting<T>| {
            waiter.offered_at.is_some_and(|offered_at| now >= offered_at + STALL)
        };
        let offers = self.offers;
        for (_, waiter) in self.waiters.extract_if(.., is_stalled) {
            self.offers -= 1;
            wakeups.push(waiter.waker);
        }
        if self.offers < offers {
            self.offer_oldest(usize::MAX, now, wakeups, |_| true);
        }
    }

    /// Wakes and forgets everyone.
    pub fn wake_all(&mut self, wakeups: &mut Wakeups) {
        self.offers = 0;
        std::mem::take(&mut self.waiters)
            .into_values()
            .for_each(|waiter| wakeups.push(waiter.waker));
    }
}

fn offer<'a, T: 'a>(
    waiters: impl Iterator<Item = &'a mut Waiting<T>>,
    count: usize,
    now: Nanos,
    wakeups: &mut Wakeups,
    mut wants_turn: impl FnMut(&T) -> bool,
) -> usize {
    let chosen = waiters.filter(|waiter| waiter.offered_at.is_none() && wants_turn(&waiter.data));
    let wake = |waiter: &mut Waiting<T>| {
        waiter.offered_at = Some(now);
        wakeups.push(waiter.waker.clone());
    };
    chosen.take(count).map(wake).count()
}
