//! Decides who loads next when a flight's loader fails, leaves or takes too long.

use smallvec::SmallVec;

use crate::load::{Call, LoaderId};
use crate::time::Nanos;

/// `lock_timeout` adds loaders until this many are running.
const MOST_LOADERS: usize = 4;

pub(crate) struct Crew {
    pub loaders: SmallVec<[LoaderId; 2]>,
    waiting: u32,
    /// How many of those waiting came after the newest loader began.
    latecomers: u32,
    /// Goes up with each loader.
    round: u32,
    /// How many of those waiting may start a load.
    turns: u32,
    overdue_at: Nanos,
    /// The newest loader has yet to get its permit from `Limits`.
    needs_permit: bool,
    /// A waiter holds such a permit, which the loader may be queueing for.
    permit_holder_waits: bool,
}

/// One caller's place among those waiting.
#[derive(Clone, Copy)]
pub(super) struct Waiter {
    round: u32,
}

pub(super) enum Turn {
    Load,
    WaitUntil(Nanos),
}

impl Crew {
    #[inline]
    pub(super) fn led_by(call: &Call<'_>, now: Nanos) -> Self {
        Self {
            loaders: SmallVec::from_buf_and_len([call.loader; 2], 1),
            waiting: 0,
            latecomers: 0,
            round: 0,
            turns: 0,
            overdue_at: now.saturating_add(call.options.lock_timeout),
            needs_permit: call.needs_permit(),
            permit_holder_waits: false,
        }
    }

    pub(super) fn add_loader(&mut self, call: &Call<'_>, now: Nanos) {
        self.loaders.push(call.loader);
        (self.round, self.latecomers) = (self.round.wrapping_add(1), 0);
        self.overdue_at = now.saturating_add(call.options.lock_timeout);
        self.needs_permit = call.needs_permit();
    }

    pub(super) fn got_permit(&mut self) {
        self.needs_permit = false;
    }

    pub(super) fn remove_loader(&mut self, loader: LoaderId, successors: u32) {
        self.loaders.retain(|other| *other != loader);
        self.turns = self.waiting.min(self.turns + successors);
    }

    pub(super) fn add_waiter(&mut self) -> Waiter {
        self.waiting += 1;
        self.latecomers += 1;
        Waiter { round: self.round }
    }

    pub(super) fn remove_waiter(&mut self, waiter: Waiter) {
        self.waiting -= 1;
        self.latecomers -= u32::from(waiter.round == self.round);
        self.turns = self.turns.min(self.waiting);
    }

    pub(super) fn is_overdue(&self, now: Nanos) -> bool {
        now >= self.overdue_at && self.loaders.len() < MOST_LOADERS
    }

    /// A latecomer goes first, as it may be a task that the newest loader spawned and now awaits.
    /// Older waiters would each start such a task too, and leave no place for any of those.
    fn is_overdue_for(&self, waiter: Waiter, call: &Call<'_>, now: Nanos) -> bool {
        let gives_way = self.latecomers > 0 && waiter.round != self.round;
        self.is_overdue(if gives_way { now.saturating_sub(call.options.lock_timeout) } else { now })
    }

    /// A newcomer takes no turn, as those are for the callers that have waited longest.
    pub(super) fn next_turn(
        &mut self,
        waiter: Waiter,
        call: &Call<'_>,
        is_new: bool,
        now: Nanos,
    ) -> Turn {
        let has_turn = !is_new && self.turns > 0;
        let holds_permit = call.holds_permit();
        if has_turn || self.is_overdue_for(waiter, call, now) || (holds_permit && self.needs_permit)
        {
            self.turns = self.turns.saturating_sub(1);
            self.remove_waiter(waiter);
            self.add_loader(call, now);
            return Turn::Load;
        }
        self.permit_holder_waits |= holds_permit;
        Turn::WaitUntil(match self.overdue_at {
            overdue_at if now < overdue_at => overdue_at,
            // The floor keeps a `lock_timeout` of zero from spinning.
            _ => now.saturating_add(call.options.lock_timeout.max(1_000_000)),
        })
    }

    /// How many waiters need to be awake.
    pub(super) fn due_to_wake(&mut self) -> usize {
        if self.needs_permit && self.permit_holder_waits {
            self.permit_holder_waits = false;
            return usize::MAX;
        }
        self.turns as usize
    }

    pub(super) fn is_deserted(&self) -> bool {
        self.loaders.is_empty() && self.waiting == 0
    }
}
