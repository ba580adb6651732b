//! The miss of one key or many: flight, then Redis, then limits, then the body.
//!
//! It goes in rounds. It claims what it can and loads that in one query; only then, owning nothing,
//! does it wait for the keys that others are loading. So crossing batches cannot deadlock. A key
//! that is still open after that goes into another round. Other nodes count as others.

mod audit;
mod parent;
mod remote;

use std::collections::HashSet;
use std::future::poll_fn;
use std::mem;
use std::pin::pin;

use audit::Audits;
use futures_lite::future::poll_once;
use parent::Parent;

use super::claim::{Claim, Need};
use super::deadlock::Wait;
use super::errors::ErrorType;
use super::follower::{Arrival, Follower, Waited};
use super::query::{Loader, Query, fail_each};
use super::request::{Request, check_caller};
use super::ticket::Ticket;
use crate::dependency::{Quality, Seq, Trace, WriteFence};
use crate::engine::AnyMethod;
use crate::limits::{Limits, Permit, Unavailable};
use crate::pattern::ANY_TABLE;
use crate::shard::{Candidate, Failure, Freshness, WaitQueue};
use crate::stats::{Counter, Meter};
use crate::time::Nanos;
use crate::types::{AnyValue, ValueRef};
use crate::wait::Probe;

/// A key, by its position in the request.
type Wanted = (usize, Need);

pub(crate) enum Step {
    /// Run the body in `query` on the keys at `positions`, then call `succeed` or `fail`.
    Load,
    /// Every key that was missing is among the `answers`, or was in a query that succeeded.
    Done,
    Failed(Failure),
}

/// Dropped at any point, it lets other callers load its keys.
pub(crate) struct Miss<'a> {
    // First, so that the permit is free by the time a waiter takes over.
    query: Option<Query<'a>>,
    /// The keys of this round, beside their tickets. One without a ticket is not stored.
    loading: Vec<Wanted>,
    tickets: Vec<Option<Ticket<'a>>>,
    /// The keys that other nodes are loading.
    elsewhere: Vec<(Wanted, Ticket<'a>)>,
    following: Vec<(Wanted, Follower<'a>)>,
    unclaimed: Vec<Wanted>,
    /// The values that did not come from this call's own queries, by position.
    pub answers: Vec<(usize, AnyValue)>,
    /// The refreshes that another load has made needless.
    skipped: HashSet<usize>,
    audits: Audits,
    method: &'a dyn AnyMethod,
    request: Request<'a>,
    loader: Loader,
    parent: Parent,
    arrival: Arrival,
    is_background: bool,
    has_started: bool,
    /// What is left of the call's `timeout`.
    timeout: Nanos,
    /// When it stops waiting for loads that it cannot follow.
    waits_until: Option<Nanos>,
    last_pause: Nanos,
}

impl<'a> Miss<'a> {
    pub fn new(method: &'a dyn AnyMethod, request: Request<'a>, is_background: bool) -> Self {
        let loader = Loader::new(true);
        let mut miss = Self {
            query: None,
            loading: Vec::new(),
            tickets: Vec::new(),
            elsewhere: Vec::new(),
            following: Vec::new(),
            unclaimed: Vec::new(),
            answers: Vec::new(),
            skipped: HashSet::new(),
            audits: Audits::default(),
            method,
            timeout: request.options.timeout,
            parent: Parent::new(&request, loader.id, is_background),
            arrival: Arrival {
                fence: WriteFence::next(),
                since: method.core().context.tracker.since(),
            },
            request,
            loader,
            is_background,
            has_started: false,
            waits_until: None,
            last_pause: 0,
        };
        if !is_background {
            miss.set_hits_aside();
            miss.meter().add(Counter::Misses, miss.request.missing.len() as u64);
        }
        miss
    }

    fn meter(&self) -> &'a Meter {
        &self.method.core().meter
    }

    /// `errors` is the type of error that the call could take from another's load.
    pub async fn next(&mut self, errors: ErrorType) -> Step {
        let loader = self.loader.clone();
        let mut next = pin!(self.advance(errors));
        poll_fn(|context| loader.step(context, |context| next.as_mut().poll(context))).await
    }

    async fn advance(&mut self, errors: ErrorType) -> Step {
        if !mem::replace(&mut self.has_started, true)
            && let Err(why) = self.start()
        {
            return self.give_up(Failure::Refused(why));
        }
        let caller = &self.caller();
        self.parent.is_answered = false;
        loop {
            self.claim(caller);
            self.ask_redis().await;
            if !self.loading.is_empty() {
                // Others in this process need not wait for this query to hear from those nodes.
                self.unclaimed.extend(self.elsewhere.drain(..).map(|(wanted, _)| wanted));
                match self.start_query().await {
                    Ok(true) => return Step::Load,
                    Ok(false) => {}
                    Err(why) => {
                        if self.may_wait() {
                            self.step_back_unless(Ticket::is_only_leader);
                        }
                        let stale = fail_each(&mut self.tickets, Some(Failure::Refused(why)));
                        if !self.cover(stale) {
                            return Step::Failed(Failure::Refused(why));
                        }
                    }
                }
            } else if !self.elsewhere.is_empty() {
                self.pause().await;
                for (wanted, ticket) in mem::take(&mut self.elsewhere) {
                    self.lead(wanted, Some(ticket));
                }
            } else if let Some((wanted, follower)) = self.following.pop() {
                let waited = follower.wait(caller, &mut self.timeout).await;
                if let Err(failure) = self.after_wait(wanted, waited, errors, caller) {
                    return self.give_up(failure);
                }
            } else if self.start_audit() {
                return Step::Load;
            } else {
                self.parent.is_answered = true;
                return Step::Done;
            }
        }
    }

    fn start(&mut self) -> Result<(), Unavailable> {
        let Request { options, caller, missing, .. } = &self.request;
        let allowed = match missing.is_empty() {
            true => Ok(()),
            false => check_caller(self.method.core(), options, caller.as_deref()),
        };
        for position in mem::take(&mut self.request.missing) {
            match allowed {
                Ok(()) => self.unclaimed.push((position, Need::Value)),
                // This refusal says nothing of the origin, so it starts no pause.
                Err(why) => self.use_stale_value(position).ok_or(why)?,
            }
        }
        self.unclaimed.extend(self.request.start_reserved());
        Ok(())
    }

    fn caller(&self) -> Candidate {
        let options = &self.request.options;
        Candidate {
            leader: options.leader(self.loader.id, self.loader.progress.clone()),
            lock_timeout: options.longest_wait(),
            patience: options.patience(self.meter()).filter(|_| !self.is_background),
            holds_permit: options.limits.as_ref().is_some_and(Limits::is_held),
        }
    }

    fn claim(&mut self, caller: &Candidate) {
        self.unclaimed.reverse();
        while let Some(wanted @ (position, need)) = self.unclaimed.pop() {
            let lock = self.request.options.lock;
            match self.request.at(position, |key| key.claim(caller, need, lock)) {
                Claim::Ready(value, Freshness::Fresh | Freshness::Due) => {
                    self.answer(position, value, Some(Counter::Coalesced));
                }
                Claim::Ready(value, _) => self.answer(position, value, Some(Counter::StaleHits)),
                Claim::Lead(flight) => {
                    self.lead(wanted, Some(Ticket::new(self.method, flight, self.loader.id)));
                }
                Claim::Follow(..) if self.is_background || need == Need::Refresh => {
                    self.skip(position)
                }
                Claim::Follow(flight, queue, since)
                    if self.is_overtaken(position, &queue, since) && self.method.close(flight) =>
                {
                    self.unclaimed.push(wanted);
                }
                Claim::Follow(flight, queue, _) => {
                    self.following
                        .push((wanted, Follower::new(self.method, flight, queue, self.arrival)));
                }
                Claim::Alone => self.lead(wanted, None),
            }
        }
    }

    /// Whether a write by pattern may have reached a load, whose value this call could then not use.
    fn is_overtaken(&self, position: usize, queue: &WaitQueue, since: Seq) -> bool {
        let traces: Vec<_> =
            queue.leaders().iter().filter_map(|leader| Trace::of(leader.0)).collect();
        let tracker = &self.method.core().context.tracker;
        let own = || {
            let mut basis = self.request.at(position, |key| key.expected_basis());
            let own = basis.part(tracker, since);
            // A body that has made a cached call no longer counts as reading everything.
            own.patterns.retain(|pattern| traces.is_empty() || pattern.table != ANY_TABLE);
            basis.is_overtaken()
        };
        tracker.since() > since && own() || traces.iter().any(|trace| trace.is_overtaken())
    }

    fn lead(&mut self, wanted: Wanted, ticket: Option<Ticket<'a>>) {
        self.loading.push(wanted);
        self.tickets.push(ticket);
    }

    /// Undoes every `lead` of this round, for the caller to decide on each key again.
    fn take_round(&mut self) -> impl Iterator<Item = (Wanted, Option<Ticket<'a>>)> + use<'a> {
        mem::take(&mut self.loading).into_iter().zip(mem::take(&mut self.tickets))
    }

    /// Gives up the lead of each key that fails `keeps_lead`, to claim it again.
    fn step_back_unless(&mut self, keeps_lead: impl Fn(&Ticket<'a>) -> bool) {
        for (wanted, ticket) in self.take_round() {
            match ticket.as_ref().is_none_or(&keeps_lead) {
                true => self.lead(wanted, ticket),
                false => self.unclaimed.push(wanted),
            }
        }
    }

    fn may_wait(&mut self) -> bool {
        let (clock, options) = (&self.meter().clock, &self.request.options);
        let until = *self.waits_until.get_or_insert(clock.after(options.longest_wait()));
        options.lock && clock.precise_now() < until
    }

    /// Leaves a refresh to another load, which is no failure.
    fn skip(&mut self, position: usize) {
        self.skipped.insert(position);
    }

    /// Returns false if, by the time that it had a permit, other loads had taken over all its keys.
    async fn start_query(&mut self) -> Result<bool, Unavailable> {
        let mut permit = None;
        if let Some(limits) = self.request.options.limits.clone() {
            let (meter, probe) = (self.meter(), Probe::new(self.loader.progress.clone()));
            let reserved = reserve(&limits, &probe).await.map_err(|why| why.counted(meter))?;
            self.step_back_unless(Ticket::confirm);
            if self.loading.is_empty() {
                return Ok(false);
            }
            let permit = permit.insert(Box::new(reserved));
            permit.authorize(&probe).await.map_err(|why| why.counted(meter))?;
        }
        let (core, loader) = (self.method.core(), self.loader.clone());
        let now = core.meter.clock.now();
        let query = self.query.insert(Query::new(core, loader, permit, self.timeout, now));
        query.start(self.is_background);
        Ok(true)
    }

    fn after_wait(
        &mut self,
        wanted: Wanted,
        waited: Waited<'a>,
        errors: ErrorType,
        caller: &Candidate,
    ) -> Result<(), Failure> {
        self.take_outcome(wanted, waited, errors, caller)?;
        if !(self.loading.is_empty() && self.unclaimed.is_empty()) {
            // A leader that gave up one key has likely given up more, and one round can take them all.
            for (wanted, follower) in mem::take(&mut self.following) {
                match follower.without_waiting(caller) {
                    Ok(waited) => self.take_outcome(wanted, waited, errors, caller)?,
                    Err(follower) => self.following.push((wanted, follower)),
                }
            }
        }
        Ok(())
    }

    fn take_outcome(
        &mut self,
        wanted: Wanted,
        waited: Waited<'a>,
        errors: ErrorType,
        caller: &Candidate,
    ) -> Result<(), Failure> {
        // A batch and its single method may differ in what they can return.
        let can_return = |failure: &Failure| match failure {
            Failure::Error(shared) => errors == Some((**shared).type_id()),
            // A nested load waits for the cap and the rate, and ignores the breaker.
            Failure::Refused(_) => self.request.options.expect_refusals() && !caller.holds_permit,
        };
        match waited {
            Waited::Value(value) => self.answer(wanted.0, value, Some(Counter::Coalesced)),
            Waited::Failed(failure) if can_return(&failure) => {
                self.meter().count(Counter::Coalesced);
                return Err(failure);
            }
            Waited::Failed(_) | Waited::Retry => self.unclaimed.push(wanted),
            Waited::Lead(ticket) => self.lead(wanted, Some(ticket)),
            Waited::Deadlocked => self.lead(wanted, None),
            Waited::TimedOut => {
                self.use_stale_value(wanted.0).ok_or(Failure::Refused(Unavailable::TimedOut))?;
            }
        }
        Ok(())
    }

    /// The positions of the keys to load.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.loading.iter().map(|&(position, _)| position)
    }

    pub fn query(&self) -> &Query<'a> {
        self.query.as_ref().expect("the step was `Load`")
    }

    /// `value_at` gives the value of the nth of the `positions`, or `None` if that is not certain.
    pub fn succeed<'v>(&mut self, value_at: &dyn Fn(usize) -> Option<ValueRef<'v>>) {
        let mut query = self.query.take().expect("the step was `Load`");
        if self.audits.is_running {
            return self.finish_audit(query, value_at);
        }
        let Self { tickets, request, loading, parent, .. } = self;
        query.succeed(tickets, &request.options, parent.trace(), value_at, |nth, value, inner| {
            request.at(loading[nth].0, |key| key.basis(value, inner))
        });
        self.parent.is_answered = self.following.is_empty() && self.unclaimed.is_empty();
        self.tickets.clear();
        for (nth, (position, need)) in mem::take(&mut self.loading).into_iter().enumerate() {
            if need == Need::Value {
                self.note(position, value_at(nth).flatten().is_none());
            }
        }
    }

    /// `shared` is what waiters can have of the failure. Returns whether the call can go on, as
    /// each key has a stale value to stand in.
    pub fn fail(&mut self, shared: Option<Failure>) -> bool {
        let mut query = self.query.take().expect("the step was `Load`");
        if self.audits.is_running {
            self.fail_audit(query, shared);
            return true;
        }
        self.parent.spoil(query.quality());
        let stale = query.fail(&mut self.tickets, shared);
        self.cover(stale)
    }

    fn cover(&mut self, stale: Vec<Option<AnyValue>>) -> bool {
        self.tickets.clear();
        let round = mem::take(&mut self.loading).into_iter().zip(stale);
        let missing = round.filter(|((_, need), _)| *need == Need::Value);
        let covered: Option<Vec<_>> =
            missing.map(|((position, _), it)| Some((position, it?))).collect();
        let Some(covered) = covered else {
            self.note_failure();
            return false;
        };
        for (position, value) in covered {
            self.answer(position, value, Some(Counter::StaleHits));
        }
        true
    }

    fn use_stale_value(&mut self, position: usize) -> Option<()> {
        let (value, _) = self.request.at(position, |key| key.copy())?;
        self.answer(position, value, Some(Counter::StaleHits));
        Some(())
    }

    fn give_up(&self, failure: Failure) -> Step {
        self.note_failure();
        Step::Failed(failure)
    }

    fn answer(&mut self, position: usize, value: AnyValue, how: Option<Counter>) {
        if let Some(how) = how.filter(|_| !self.is_background) {
            self.meter().count(how);
        }
        if let Some(Counter::StaleHits) = how {
            self.parent.spoil(Quality::Unsure);
        }
        self.note(position, value.is_none());
        self.answers.push((position, value));
    }

    /// Tells the statistics and alerts how a miss ended. A deferred miss was noted when its caller
    /// got the fallback, so all that is left to note of it is a null.
    fn note(&self, position: usize, is_null: bool) {
        if is_null {
            self.meter().count(Counter::NullMisses);
            let key = || self.request.at(position, |key| key.describe());
            self.meter().note_absent(&key, &|| self.request.caller.clone());
        } else if !self.is_background {
            self.meter().note_miss();
        }
    }

    fn note_failure(&self) {
        if !self.is_background {
            self.meter().note_miss();
        }
    }
}

impl Drop for Miss<'_> {
    fn drop(&mut self) {
        self.request.forget_refreshes(&self.skipped);
    }
}

/// Waits for a permit, and if that takes time, tells those who wait for an enclosing load.
async fn reserve(limits: &Limits, probe: &Probe) -> Result<Permit, Unavailable> {
    let mut reserving = pin!(limits.reserve(probe));
    if let Some(reserved) = poll_once(&mut reserving).await {
        return reserved;
    }
    let _wait = Wait::for_permit(limits);
    reserving.await
}
