//! Decides when a waiter may stop waiting and load the key itself.
//!
//! One load serves everybody for as long as it can go on. Another starts only on evidence:
//!
//! - No leader is left, or none is being polled. The newest waiter goes, as it has the most time
//!   left before its own caller gives up.
//! - A load failed with an error that cannot be shared. Two waiters try, and after three failures
//!   everyone does, since each needs an error of its own.
//! - The leaders are queued for a permit, and the waiter's enclosing load may hold the one they need.
//! - The waiter's patience has run out. That takes `lock_timeout`, unless it has a skipped argument,
//!   which may be the connection that the leader is waiting for.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Wake, Waker};

use smallvec::SmallVec;

use super::{Leader, LoaderId, Outcome};
use crate::sync::Mutex;
use crate::time::{Alarm, Clock, MILLISECOND, Nanos};
use crate::wait::{Place, Probe, REVIEW_EVERY, WaitList, Wakeups};

/// After one failure this many waiters try, so that a second failure need not release them all.
const RETRIES: u32 = 2;
/// A waiter that has seen this many failures loads at once, and so waits for at most that many loads.
const FAILURES_TO_SIT_OUT: u32 = 1 + RETRIES;
/// The least patience with a leader whose skipped arguments are of the waiter's own types.
const MIN_PATIENCE_WITH_LIKE: Nanos = 25 * MILLISECOND;
/// With more leaders than this, the rest make no difference to a decision.
const LEADERS_CONSIDERED: usize = 16;

/// A call that may wait or lead.
#[derive(Clone)]
pub(crate) struct Caller {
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
    place: Place,
    failures_before: Option<u32>,
    has_yielded: bool,
}

pub(crate) enum Join {
    Lead,
    Wait,
    /// The flight has ended.
    Closed,
}

pub(crate) enum Turn {
    Lead,
    /// See [`Turns::outcome`].
    Ended,
}

/// The callers of a flight that has had more than one.
pub(crate) struct Turns {
    clock: Clock,
    outcome: OnceLock<Outcome>,
    state: Mutex<State>,
}

struct State {
    leaders: BTreeMap<LoaderId, Lead>,
    waiters: WaitList<Wish>,
    /// How many waiters may load although a leader is running.
    retries: u32,
    failures: u32,
    starts: u32,
    last_start: Nanos,
    /// When a leader first had leave to run its body.
    running_since: Option<Nanos>,
    shortest_patience: Nanos,
    is_closed: bool,
    review: Alarm,
}

struct Lead {
    /// How many leaders began before it.
    number: u32,
    probe: Probe,
    skipped: Option<NonZeroU64>,
    is_queued: bool,
    /// It leads only because the others were queued. It is a race for a permit, which one wins.
    is_rival: bool,
}

/// What decides a waiter's turn.
struct Wish {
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
    Rival,
    Overdue,
}

/// The state of the leaders at one moment.
struct Situation {
    has_leaders: bool,
    /// What each of the leaders that are being polled skips.
    active: SmallVec<[Option<NonZeroU64>; 2]>,
    all_are_queued: bool,
    retries: u32,
    failures: u32,
    waited: Nanos,
}

impl Situation {
    fn reason_to_lead(&self, wish: &Wish) -> Option<Reason> {
        match () {
            () if !self.has_leaders => Some(Reason::NoLeader),
            () if self.retries > 0 || wish.has_sat_out(self.failures) => Some(Reason::Failure),
            () if self.waited >= self.patience(wish) => Some(Reason::Overdue),
            () if self.active.is_empty() => Some(Reason::LeadersStalled),
            () if self.all_are_queued && wish.holds_permit => Some(Reason::Rival),
            () => None,
        }
    }

    /// A waiter with a connection, behind a leader with a pool, is likely the obstacle. One just
    /// like the leaders is not, so its patience doubles with each of them.
    fn patience(&self, wish: &Wish) -> Nanos {
        let patience = wish.patience.map(|patience| match self.active.contains(&wish.skipped) {
            true => {
                patience.max(MIN_PATIENCE_WITH_LIKE).saturating_mul(1 << (self.active.len() - 1))
            }
            false => patience,
        });
        patience.unwrap_or(Nanos::MAX).min(wish.lock_timeout)
    }
}

impl Wish {
    fn of(caller: &Caller, failures_before: u32) -> Self {
        let &Caller { lock_timeout, patience, holds_permit, .. } = caller;
        Self {
            lock_timeout,
            patience,
            skipped: caller.leader.skipped,
            holds_permit,
            failures_before,
        }
    }

    fn has_sat_out(&self, failures: u32) -> bool {
        failures.wrapping_sub(self.failures_before) >= FAILURES_TO_SIT_OUT
    }
}

impl State {
    fn situation(&self, now: Nanos) -> Situation {
        let active = self.leaders.values().filter(|lead| !lead.probe.is_stalled(now));
        let active: SmallVec<[_; 2]> = active.take(LEADERS_CONSIDERED).collect();
        Situation {
            has_leaders: !self.leaders.is_empty(),
            all_are_queued: active.iter().all(|lead| lead.is_queued),
            active: active.iter().map(|lead| lead.skipped).collect(),
            retries: self.retries,
            failures: self.failures,
            waited: now.saturating_sub(self.last_start),
        }
    }

    fn add_leader(&mut self, leader: Leader, is_rival: bool, now: Nanos) {
        let Leader { id, progress, skipped, is_queued } = leader;
        let (number, probe) = (self.starts, Probe::new(progress));
        self.leaders.insert(id, Lead { number, probe, skipped, is_queued, is_rival });
        self.starts = self.starts.saturating_add(1);
        self.retries = self.retries.saturating_sub(1);
        self.last_start = now;
        self.running_since = self.running_since.or((!is_queued).then_some(now));
    }

    fn make_offers(&mut self, now: Nanos, wakeups: &mut Wakeups) {
        let wanted = (self.retries.max(1) as usize).saturating_sub(self.waiters.offers());
        if wanted > 0 && !self.waiters.is_empty() {
            let situation = self.situation(now);
            let may_lead = |wish: &Wish| situation.reason_to_lead(wish).is_some();
            self.waiters.offer_newest(wanted, now, wakeups, may_lead);
        }
    }

    fn probe_leaders(&mut self, now: Nanos, wakeups: &mut Wakeups) {
        let active = self.leaders.values_mut().filter(|lead| !lead.probe.is_stalled(now));
        active.take(LEADERS_CONSIDERED).for_each(|lead| lead.probe.send(now, wakeups));
    }

    /// Closes the flight if nobody is on it, and returns whether it is now to leave the table.
    fn close_if_deserted(&mut self) -> bool {
        let is_deserted = self.leaders.is_empty() && self.waiters.is_empty();
        self.is_closed |= is_deserted;
        is_deserted
    }
}

impl Turns {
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
            is_closed: false,
            review: clock.alarm(),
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

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    pub fn has_waiters(&self) -> bool {
        !self.state.lock().waiters.is_empty()
    }

    /// Makes the caller a leader if it need not wait, or if it `insists`. It wakes nobody.
    pub fn join(&self, caller: &Caller, insists: bool) -> Join {
        let (mut state, now) = (self.state.lock(), self.clock.precise_now());
        if state.is_closed {
            return Join::Closed;
        }
        match state.situation(now).reason_to_lead(&Wish::of(caller, state.failures)) {
            None | Some(Reason::LeadersStalled) if !insists => Join::Wait,
            reason => {
                state.add_leader(caller.leader.clone(), reason == Some(Reason::Rival), now);
                Join::Lead
            }
        }
    }

    pub fn poll_turn(
        self: &Arc<Self>,
        waiter: &mut Waiter,
        caller: &Caller,
        waker: &Waker,
    ) -> Poll<Turn> {
        let mut old_waker = None;
        self.change(|state, now, wakeups| {
            if state.is_closed {
                return Poll::Ready(Turn::Ended);
            }
            // A waiter that is polled for another reason may be about to give up.
            let is_new = waiter.place.is_none();
            let was_offered = state.waiters.remove(waiter.place, &mut old_waker);
            let may_lead = is_new || was_offered || waiter.has_yielded;
            let wish = Wish::of(caller, *waiter.failures_before.get_or_insert(state.failures));
            let reason = may_lead.then(|| state.situation(now).reason_to_lead(&wish)).flatten();
            // A leader in the same task, or just behind it in a long run queue, gets one more chance.
            waiter.has_yielded = reason == Some(Reason::LeadersStalled) && !waiter.has_yielded;
            let turn = match reason.filter(|_| !waiter.has_yielded) {
                Some(reason) => {
                    waiter.place = None;
                    state.add_leader(caller.leader.clone(), reason == Reason::Rival, now);
                    Poll::Ready(Turn::Lead)
                }
                None => {
                    if waiter.has_yielded {
                        wakeups.push(waker.clone());
                    } else if is_new && state.waiters.is_empty() {
                        state.probe_leaders(now, wakeups);
                    }
                    let patience = wish.patience.unwrap_or(Nanos::MAX).min(wish.lock_timeout);
                    state.shortest_patience = state.shortest_patience.min(patience);
                    state.waiters.insert(&mut waiter.place, wish, waker.clone());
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
        waiter.place.is_some()
            && self.change(|state, now, wakeups| {
                if state.waiters.remove(waiter.place, &mut old_waker) {
                    state.make_offers(now, wakeups);
                }
                state.close_if_deserted()
            })
    }

    /// Notes that a leader has its permit. Returns false if a rival's load makes its own needless.
    pub fn confirm(self: &Arc<Self>, leader: LoaderId) -> bool {
        self.change(|state, now, _| {
            let is_rival = state.leaders.get(&leader).is_some_and(|lead| lead.is_rival);
            let beats_it = |other: &Lead| {
                !other.is_queued && (is_rival || other.is_rival) && !other.probe.is_stalled(now)
            };
            if state.leaders.values().take(LEADERS_CONSIDERED).any(beats_it) {
                return false;
            }
            state.leaders.entry(leader).and_modify(|lead| lead.is_queued = false);
            state.running_since.get_or_insert(now);
            state.last_start = now;
            true
        })
    }

    /// For a leader that has no value to give. Returns whether the flight is now to leave the table.
    pub fn stop_leading(self: &Arc<Self>, leader: LoaderId, has_failed: bool) -> bool {
        let mut gone = None;
        self.change(|state, now, wakeups| {
            gone = state.leaders.remove(&leader);
            if has_failed {
                state.failures = state.failures.wrapping_add(1);
                let failures = state.failures;
                state.waiters.offer_oldest(usize::MAX, now, wakeups, |it| it.has_sat_out(failures));
                if state.leaders.is_empty() {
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
        } else if next < state.review.deadline() {
            let review = Waker::from(Arc::clone(self));
            if state.review.has_passed(next, &review) {
                wakeups.push(review);
            }
        }
        result
    }
}

/// The periodic review, which the clock runs so that it depends on no waiter.
impl Wake for Turns {
    fn wake(self: Arc<Self>) {
        self.change(|state, now, wakeups| {
            state.review.cancel();
            state.waiters.pass_over_stalled(now, wakeups);
            state.probe_leaders(now, wakeups);
            state.make_offers(now, wakeups);
        });
    }
}
