//! Decides when a waiter may stop waiting and load the key itself.
//!
//! One load serves everybody for as long as it can go on. Another starts only on evidence:
//!
//! - No leader is left, or none is being polled. The newest waiter goes, as it has the most time
//!   left before its own caller gives up.
//! - A load failed with an error that cannot be shared. Two waiters try, and after three failures
//!   or panics everyone does, since each needs an error of its own.
//! - The leaders are queued for a permit, and the waiter's enclosing load may hold the one they need.
//!   It becomes a *contender*, and whichever of them gets a permit first loads.
//! - The waiter's patience has run out. That takes `lock_timeout`, unless it has a skipped argument,
//!   which may be the connection that the leader is waiting for.

use std::collections::BTreeMap;
use std::mem;
use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Wake, Waker};

use smallvec::SmallVec;

use super::{Leader, LoaderId, Outcome};
use crate::sync::Mutex;
use crate::time::{Clock, MILLISECOND, Nanos};
use crate::wait::{Probe, REVIEW_EVERY, Review, STALL, WaitList, WaiterId, Wakeups};

/// After one failure this many waiters try, so that a second failure need not release them all.
const RETRIES: u32 = 2;
/// A waiter that has seen this many failures loads at once, and so waits for at most that many loads.
const MAX_FAILURES_SEEN: u32 = 1 + RETRIES;
/// The least patience with a leader that skips the same kind of arguments as the waiter.
const MIN_PATIENCE_SAME_KIND: Nanos = 25 * MILLISECOND;
/// With more leaders than this, the rest make no difference to a decision.
const LEADERS_CONSIDERED: usize = 16;

/// A call that may wait or lead.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub leader: Leader,
    pub lock_timeout: Nanos,
    /// Given if it may hold what a leader needs: how long a load usually takes at most.
    pub patience: Option<Nanos>,
    /// It is nested in a load that has a permit from the `Limits` which it would need itself.
    pub holds_permit: bool,
}

/// One caller's wait.
#[derive(Default)]
pub(crate) struct Waiter {
    id: Option<WaiterId>,
    failures_before: Option<u32>,
    has_yielded: bool,
}

/// Why a leader leaves its flight without a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    /// Also by its `timeout`.
    Cancelled,
    /// Its body ran, but panicked or did not settle this key.
    Inconclusive,
    /// With an error that the waiters cannot share.
    Failed,
}

pub(crate) enum Join {
    Lead,
    Wait,
    /// The flight has ended.
    Closed,
}

pub(crate) enum Turn {
    Lead,
    /// See [`WaitQueue::outcome`].
    Ended,
}

/// The callers of a flight that has had more than one.
pub(crate) struct WaitQueue {
    clock: Clock,
    outcome: OnceLock<Outcome>,
    state: Mutex<State>,
}

struct State {
    leaders: BTreeMap<LoaderId, LeaderInfo>,
    waiters: WaitList<WaiterInfo>,
    /// How many waiters may load although a leader is running.
    retries: u32,
    failures: u32,
    starts: u32,
    last_start: Nanos,
    /// When a leader was first allowed to run its body.
    running_since: Option<Nanos>,
    shortest_patience: Nanos,
    /// A contender has joined the leaders that are queued for a permit. Only one is to load.
    is_contended: bool,
    is_closed: bool,
    review: Review,
}

struct LeaderInfo {
    /// How many leaders began before it.
    number: u32,
    probe: Probe,
    skipped: Option<NonZeroU64>,
    is_queued: bool,
    /// Another leader got its permit first, in a race that a contender started.
    is_beaten: bool,
}

/// What decides a waiter's turn.
struct WaiterInfo {
    lock_timeout: Nanos,
    patience: Option<Nanos>,
    skipped: Option<NonZeroU64>,
    holds_permit: bool,
    failures_before: u32,
}

#[derive(PartialEq)]
enum Reason {
    NoLeader,
    LeadersStalled,
    Failure,
    Contender,
    Overdue,
    Impatient,
}

/// The state of the leaders at one moment.
struct QueueStatus {
    has_leaders: bool,
    /// What each of the leaders that are being polled skips.
    active: SmallVec<[Option<NonZeroU64>; 2]>,
    all_are_queued: bool,
    retries: u32,
    failures: u32,
    waited: Nanos,
}

impl QueueStatus {
    fn reason_to_lead(&self, info: &WaiterInfo) -> Option<Reason> {
        match () {
            () if !self.has_leaders => Some(Reason::NoLeader),
            () if self.retries > 0 || info.has_seen_enough(self.failures) => Some(Reason::Failure),
            () if self.waited >= info.lock_timeout => Some(Reason::Overdue),
            () if self.active.is_empty() => Some(Reason::LeadersStalled),
            () if self.all_are_queued && info.holds_permit => Some(Reason::Contender),
            () if self.waited >= self.patience(info) => Some(Reason::Impatient),
            () => None,
        }
    }

    /// A waiter that skips a connection, behind a leader that skips a pool, is likely what the leader
    /// waits for. If they skip the same it is less likely, so patience doubles with each leader.
    fn patience(&self, info: &WaiterInfo) -> Nanos {
        let patience = info.patience.map(|patience| match self.active.contains(&info.skipped) {
            true => {
                patience.max(MIN_PATIENCE_SAME_KIND).saturating_mul(1 << (self.active.len() - 1))
            }
            false => patience,
        });
        patience.unwrap_or(Nanos::MAX)
    }
}

impl WaiterInfo {
    fn of(caller: &Candidate, failures_before: u32) -> Self {
        let &Candidate { lock_timeout, patience, holds_permit, .. } = caller;
        Self {
            lock_timeout,
            patience,
            skipped: caller.leader.skipped,
            holds_permit,
            failures_before,
        }
    }

    fn has_seen_enough(&self, failures: u32) -> bool {
        failures.wrapping_sub(self.failures_before) >= MAX_FAILURES_SEEN
    }
}

impl State {
    fn status(&self, now: Nanos) -> QueueStatus {
        let active = self.leaders.values().filter(|lead| !lead.probe.is_stalled(STALL, now));
        let active: SmallVec<[_; 2]> = active.take(LEADERS_CONSIDERED).collect();
        QueueStatus {
            has_leaders: !self.leaders.is_empty(),
            all_are_queued: active.iter().all(|lead| lead.is_queued),
            active: active.iter().map(|lead| lead.skipped).collect(),
            retries: self.retries,
            failures: self.failures,
            waited: now.saturating_sub(self.last_start),
        }
    }

    fn add_leader(&mut self, leader: Leader, is_contender: bool, now: Nanos) {
        let Leader { id, progress, skipped, is_queued } = leader;
        let (number, probe) = (self.starts, Probe::new(progress));
        self.leaders.insert(id, LeaderInfo { number, probe, skipped, is_queued, is_beaten: false });
        self.is_contended |= is_contender;
        self.starts = self.starts.saturating_add(1);
        self.retries = self.retries.saturating_sub(1);
        self.last_start = now;
        self.running_since = self.running_since.or((!is_queued).then_some(now));
    }

    fn make_offers(&mut self, now: Nanos, wakeups: &mut Wakeups) {
        let wanted = (self.retries.max(1) as usize).saturating_sub(self.waiters.offers());
        if wanted > 0 && !self.waiters.is_empty() {
            let status = self.status(now);
            let is_impatient =
                |info: &WaiterInfo| status.reason_to_lead(info).map(|it| it == Reason::Impatient);
            self.waiters
                .offer_newest(wanted, now, wakeups, |info| is_impatient(info) == Some(false));
            // Whoever holds what a leader needs got it before the leader asked, and so came early.
            if self.waiters.offers() == 0 {
                self.waiters.offer_oldest(1, now, wakeups, |info| is_impatient(info) == Some(true));
            }
        }
    }

    /// Why a caller that has not been offered a turn may lead.
    fn reason_for_newcomer(&self, info: &WaiterInfo, now: Nanos) -> Option<Reason> {
        let reason = self.status(now).reason_to_lead(info);
        reason.filter(|reason| *reason != Reason::Impatient || self.waiters.is_empty())
    }

    fn probe_leaders(&mut self, now: Nanos, wakeups: &mut Wakeups) {
        let active = self.leaders.values_mut().filter(|lead| !lead.probe.is_stalled(STALL, now));
        active.take(LEADERS_CONSIDERED).for_each(|lead| lead.probe.send(now, wakeups));
    }

    /// Closes the flight if nobody is on it, and returns whether it is now to leave the table.
    fn close_if_deserted(&mut self) -> bool {
        let is_deserted = self.leaders.is_empty() && self.waiters.is_empty();
        self.is_closed |= is_deserted;
        is_deserted
    }
}

impl WaitQueue {
    pub(super) fn new(clock: &Clock, leader: Leader, since: Nanos) -> Arc<Self> {
        let mut state = State {
            leaders: BTreeMap::new(),
            waiters: WaitList::default(),
            retries: 0,
            failures: 0,
            starts: 0,
            last_start: since,
            running_since: None,
            shortest_patience: Nanos::MAX,
            is_contended: false,
            is_closed: false,
            review: Review::new(clock),
        };
        state.add_leader(leader, false, since);
        Arc::new(Self { clock: clock.clone(), outcome: OnceLock::new(), state: Mutex::new(state) })
    }

    /// Meaningful once the flight has ended.
    pub fn outcome(&self) -> &Outcome {
        self.outcome.get().unwrap_or(&Outcome::Retry)
    }

    pub fn leaders(&self) -> Vec<LoaderId> {
        self.state.lock().leaders.keys().copied().collect()
    }

    pub fn running_since(&self) -> Option<Nanos> {
        self.state.lock().running_since
    }

    pub fn is_first_leader(&self, leader: LoaderId) -> bool {
        let leaders = &self.state.lock().leaders;
        let own = leaders.get(&leader).map_or(0, |lead| lead.number);
        leaders.values().take(LEADERS_CONSIDERED).all(|other| other.number >= own)
    }

    /// Counts only those that are being polled.
    pub fn has_several_leaders(&self) -> bool {
        self.state.lock().status(self.clock.precise_now()).active.len() > 1
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    pub fn has_waiters(&self) -> bool {
        !self.state.lock().waiters.is_empty()
    }

    /// Makes the caller a leader if it need not wait, or if it `must_lead`. It wakes nobody.
    pub fn join(&self, caller: &Candidate, must_lead: bool) -> Join {
        let (mut state, now) = (self.state.lock(), self.clock.precise_now());
        if state.is_closed {
            return Join::Closed;
        }
        match state.reason_for_newcomer(&WaiterInfo::of(caller, state.failures), now) {
            None | Some(Reason::LeadersStalled) if !must_lead => Join::Wait,
            reason => {
                state.add_leader(
                    caller.leader.clone(),
                    !must_lead && reason == Some(Reason::Contender),
                    now,
                );
                Join::Lead
            }
        }
    }

    pub fn poll_turn(
        self: &Arc<Self>,
        waiter: &mut Waiter,
        caller: &Candidate,
        waker: &Waker,
    ) -> Poll<Turn> {
        let mut old_waker = None;
        self.change(|state, now, wakeups| {
            if state.is_closed {
                return Poll::Ready(Turn::Ended);
            }
            let is_new = waiter.id.is_none();
            let was_offered = state.waiters.remove(waiter.id, &mut old_waker);
            let info =
                WaiterInfo::of(caller, *waiter.failures_before.get_or_insert(state.failures));
            let reason = match () {
                () if was_offered || waiter.has_yielded => state.status(now).reason_to_lead(&info),
                () if is_new => state.reason_for_newcomer(&info, now),
                // Something else woke it, such as its caller's deadline.
                () => None,
            };
            // A leader in the same task, or just behind it in a long run queue, gets one more chance.
            waiter.has_yielded = reason == Some(Reason::LeadersStalled) && !waiter.has_yielded;
            let turn = match reason.filter(|_| !waiter.has_yielded) {
                Some(reason) => {
                    waiter.id = None;
                    state.add_leader(caller.leader.clone(), reason == Reason::Contender, now);
                    Poll::Ready(Turn::Lead)
                }
                None => {
                    if waiter.has_yielded {
                        wakeups.push(waker.clone());
                    } else if is_new && state.waiters.is_empty() {
                        state.probe_leaders(now, wakeups);
                    }
                    let patience = info.patience.unwrap_or(Nanos::MAX).min(info.lock_timeout);
                    state.shortest_patience = state.shortest_patience.min(patience);
                    state.waiters.insert(&mut waiter.id, info, waker.clone());
                    Poll::Pending
                }
            };
            if was_offered && !waiter.has_yielded || turn.is_ready() {
                state.make_offers(now, wakeups);
            }
            turn
        })
    }

    /// Returns whether the flight is now to leave the table.
    pub fn stop_waiting(self: &Arc<Self>, waiter: &Waiter) -> bool {
        let mut old_waker = None;
        waiter.id.is_some()
            && self.change(|state, now, wakeups| {
                if state.waiters.remove(waiter.id, &mut old_waker) {
                    state.make_offers(now, wakeups);
                }
                state.close_if_deserted()
            })
    }

    /// Notes that a leader has its permit. Returns false if it has lost the race for one, and its
    /// load is needless.
    pub fn confirm(self: &Arc<Self>, leader: LoaderId) -> bool {
        self.change(|state, now, _| {
            let is_beaten = state.leaders.get(&leader).is_some_and(|lead| lead.is_beaten);
            if is_beaten && !state.status(now).all_are_queued {
                return false;
            }
            state.leaders.entry(leader).and_modify(|lead| lead.is_queued = false);
            if mem::take(&mut state.is_contended) {
                state.leaders.values_mut().for_each(|lead| lead.is_beaten = lead.is_queued);
            }
            state.running_since.get_or_insert(now);
            state.last_start = now;
            true
        })
    }

    /// For a leader that has no value to give. Returns whether the flight is now to leave the table.
    pub fn stop_leading(self: &Arc<Self>, leader: LoaderId, exit: Exit) -> bool {
        let mut gone = None;
        self.change(|state, now, wakeups| {
            gone = state.leaders.remove(&leader);
            if exit != Exit::Cancelled {
                state.failures = state.failures.wrapping_add(1);
                let failures = state.failures;
                state
                    .waiters
                    .offer_oldest(usize::MAX, now, wakeups, |it| it.has_seen_enough(failures));
                if exit == Exit::Failed && state.leaders.is_empty() {
                    state.retries = RETRIES;
                }
            }
            state.make_offers(now, wakeups);
            state.close_if_deserted()
        })
    }

    /// Ends the flight for its waiters. The first outcome stands.
    pub fn close(self: &Arc<Self>, outcome: Outcome) {
        let _ = self.outcome.set(outcome);
        self.change(|state, _, wakeups| {
            state.is_closed = true;
            state.waiters.wake_all(wakeups);
        });
    }

    /// Makes a change, and keeps a review coming for as long as anybody waits.
    fn change<R>(self: &Arc<Self>, change: impl FnOnce(&mut State, Nanos, &mut Wakeups) -> R) -> R {
        let mut wakeups = Wakeups::default();
        let state = &mut *self.state.lock();
        let now = self.clock.precise_now();
        let result = change(state, now, &mut wakeups);
        let overdue_at = Some(state.last_start.saturating_add(state.shortest_patience));
        let next = overdue_at.filter(|&at| at > now).unwrap_or(Nanos::MAX).min(now + REVIEW_EVERY);
        if state.waiters.is_empty() {
            state.review.cancel();
        } else {
            state.review.schedule(next, self, &mut wakeups);
        }
        result
    }
}

/// The periodic review.
impl Wake for WaitQueue {
    fn wake(self: Arc<Self>) {
        self.change(|state, now, wakeups| {
            state.review.cancel();
            state.waiters.pass_over_stalled(now, wakeups);
            state.probe_leaders(now, wakeups);
            state.make_offers(now, wakeups);
        });
    }
}
