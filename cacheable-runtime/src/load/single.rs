//! The miss of one key.

use std::ops::{ControlFlow, Deref};
use std::sync::Arc;

use super::origin::{self, Query};
use super::{Call, ErrorType, Purpose, check_caller};
use crate::flight::{Claim, Failure, Follower, Ticket, Waited};
use crate::limits::{Permit, Unavailable};
use crate::lockfree::ArcRef;
use crate::method::{Method, Options, Stored, View};
use crate::monitor::{Counter, Describe, Ending};
use crate::sync::block_on;
use crate::types::key::is_oversized;
use crate::types::{AnyValue, Key, ValueRef};

/// A call that has to load. It borrows no argument, so the body is free to take them.
pub(crate) struct Miss<'a, B: Key, K: Key> {
    pub(super) method: Held<'a, Method<B, K>>,
    pub(super) hash: u64,
    /// None if it is too large to keep.
    pub(super) key: Option<Stored<B, K>>,
    pub(super) options: Options,
    pub(super) caller: Option<String>,
}

/// Borrowed where it can be, since all threads would contend for the reference count.
pub(super) enum Held<'a, T> {
    Borrowed(ArcRef<'a, T>),
    Owned(Arc<T>),
}

impl<T> Held<'_, T> {
    pub fn to_arc(&self) -> Arc<T> {
        match self {
            Self::Borrowed(borrowed) => borrowed.to_arc(),
            Self::Owned(owned) => Arc::clone(owned),
        }
    }
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Self::Borrowed(borrowed) => borrowed.get(),
            Self::Owned(owned) => owned,
        }
    }
}

impl<B: Key, K: Key> Method<B, K> {
    /// The key to keep, unless it is too large.
    #[inline]
    pub fn own(&self, key: View<'_, B, K>) -> Option<Stored<B, K>> {
        if is_oversized(key) {
            self.core.count(Counter::OversizedKeys);
            return None;
        }
        Some(<(B, K)>::store(key))
    }
}

impl<'a, B: Key, K: Key> Miss<'a, B, K> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(
        method: ArcRef<'a, Method<B, K>>,
        hash: u64,
        key: View<'_, B, K>,
        options: Options,
        caller: Describe<'_>,
    ) -> Self {
        let (held, method) = (Held::Borrowed(method), method.get());
        let wants_caller = options.load.limits.is_some() || method.core.watch.is_some();
        Self {
            key: method.own(key),
            options: options.for_tiers(method.tier.is_some()),
            method: held,
            hash,
            caller: if wants_caller { caller() } else { None },
        }
    }

    /// Lets go of the `Cache`, for a body that takes it along or outlives it.
    #[inline]
    pub fn detach(self) -> Miss<'static, B, K> {
        let Self { method, hash, key, options, caller } = self;
        Miss { method: Held::Owned(method.to_arc()), hash, key, options, caller }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn load(&mut self, purpose: Purpose) -> Load<'_, B, K> {
        let key = self.key.take();
        // The flight takes the key, which an alert may want afterwards.
        let shows_keys = self.method.core.watch.as_ref().is_some_and(|watch| watch.shows_keys());
        let key_for_alerts =
            key.as_ref().filter(|_| shows_keys).map(|key| K::store(K::view(&key.1)));
        let call = Call::new(&self.options.load, purpose);
        Load { miss: self, call, key, key_for_alerts, query: None, ticket: None }
    }

    /// Counts a miss, and answers it if its caller is denied: with a stale value if there is one.
    /// That refusal says nothing of the origin, so it starts no pause.
    #[inline]
    pub(super) fn count_or_deny(&self, key: Option<&Stored<B, K>>) -> Option<Settled> {
        let core = &self.method.core;
        core.count(Counter::Misses);
        let why =
            check_caller(core, self.options.load.limits.as_ref(), self.caller.as_deref()).err()?;
        core.note_miss();
        let stale = key.and_then(|key| self.method.copy(self.hash, <(B, K)>::view(key)));
        core.add(Counter::StaleHits, stale.is_some().into());
        Some(stale.map(|(value, _)| value).ok_or(Failure::Refused(why)))
    }
}

/// An answer that did not come from this call's body.
pub(crate) type Settled = Result<AnyValue, Failure>;

pub(crate) enum Start {
    /// Run the body in `query`, then call `succeed` or `fail`.
    Run,
    Settled(Settled),
    /// A background load has left its key to another that is running.
    Superfluous,
}

/// Why a call cannot run its body at once.
enum Detour<'a> {
    /// For another's load, for Redis to be asked about this key, or for a permit.
    Waits {
        follower: Option<Follower<'a>>,
        text: Option<String>,
    },
    Ended(Start),
}

/// A miss on its way through the stages. Dropped at any point, it lets the next caller load.
pub(crate) struct Load<'a, B: Key, K: Key> {
    miss: &'a Miss<'a, B, K>,
    call: Call<'a>,
    key: Option<Stored<B, K>>,
    key_for_alerts: Option<K::Stored>,
    // Before the ticket, so that the permit is free by the time a follower takes over.
    query: Option<Query<'a>>,
    ticket: Option<Ticket<'a>>,
}

impl<'a, B: Key, K: Key> Load<'a, B, K> {
    /// Takes the call up to its body. `errors` is the type of error that it could take from another's.
    #[inline]
    pub async fn start(&mut self, errors: ErrorType) -> Start {
        match self.start_at_once() {
            None => Start::Run,
            // Boxed, so that the future of a call without one has no room for it.
            Some(detour) => Box::pin(self.start_after(detour, errors)).await,
        }
    }

    /// `start`, for a sync caller.
    #[inline(always)]
    pub fn start_blocking(&mut self, errors: ErrorType) -> Start {
        match self.start_at_once() {
            None => Start::Run,
            Some(detour) => self.start_blocking_after(detour, errors),
        }
    }

    #[inline(never)]
    fn start_blocking_after(&mut self, detour: Box<Detour<'a>>, errors: ErrorType) -> Start {
        block_on(self.start_after(detour, errors))
    }

    /// Most misses wait for nothing, and need no future.
    fn start_at_once(&mut self) -> Option<Box<Detour<'a>>> {
        let method = &*self.miss.method;
        if !self.call.is_background()
            && let Some(denied) = self.miss.count_or_deny(self.key.as_ref())
        {
            return Some(Box::new(Detour::Ended(Start::Settled(denied))));
        }
        // The claim takes the key.
        let shared = method.tier.as_ref().zip(self.key.as_ref());
        let text = shared.and_then(|(tier, key)| tier.text_of(<(B, K)>::view(key), &method.core));
        Some(Box::new(match self.claim() {
            ControlFlow::Continue(None) if text.is_none() && self.call.options.limits.is_none() => {
                self.run(None);
                return None;
            }
            ControlFlow::Continue(follower) => Detour::Waits { follower, text },
            ControlFlow::Break(start) => Detour::Ended(start),
        }))
    }

    async fn start_after(&mut self, detour: Box<Detour<'a>>, errors: ErrorType) -> Start {
        let (mut follower, text) = match *detour {
            Detour::Waits { follower, text } => (follower, text),
            Detour::Ended(start) => return start,
        };
        let (Miss { method, options, .. }, call) = (self.miss, self.call);
        while let Some(waiting) = follower.take() {
            match waiting.wait(&call).await {
                Waited::Value(value) => return self.settle(Ok(value)),
                Waited::Lead(ticket) => self.ticket = Some(ticket),
                Waited::Failed(failure) if call.accepts(&failure, errors, &method.core) => {
                    return self.settle(Err(failure));
                }
                Waited::Failed(_) | Waited::Retry => match self.claim() {
                    ControlFlow::Break(start) => return start,
                    ControlFlow::Continue(again) => follower = again,
                },
            }
        }
        if let Some(text) = text
            && let Some(ticket) = self.ticket.take()
        {
            match method.ask_fleet(ticket, text, options, &call).await {
                Ok(value) => return self.settle(Ok(value)),
                Err(ticket) => self.ticket = Some(ticket),
            }
        }
        match origin::permit(&method.core, call, self.ticket.as_slice()).await {
            Ok(permit) => self.run(permit),
            Err(why) => Start::Settled(self.refused(why)),
        }
    }

    /// Continues with the load to wait for, if there is one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn claim(&mut self) -> ControlFlow<Start, Option<Follower<'a>>> {
        match self.miss.method.claim(self.miss.hash, &mut self.key, &self.call) {
            Claim::Ready(value) => return ControlFlow::Break(self.settle(Ok(value))),
            Claim::Follow(_) if self.call.is_background() => {
                return ControlFlow::Break(Start::Superfluous);
            }
            Claim::Follow(follower) => return ControlFlow::Continue(Some(follower)),
            Claim::Lead(ticket) => self.ticket = Some(ticket),
            Claim::Alone => {}
        }
        ControlFlow::Continue(None)
    }

    #[inline(always)]
    fn run(&mut self, permit: Option<Box<Permit<'a>>>) -> Start {
        self.query = Some(Query::start(&self.miss.method.core, self.call, permit));
        Start::Run
    }

    #[inline]
    pub fn query(&self) -> &Query<'a> {
        self.query.as_ref().expect("the load has started")
    }

    #[inline]
    pub fn succeed(&mut self, value: ValueRef<'_>) {
        self.end_query(Ending::Answered);
        if let Some(ticket) = self.ticket.take() {
            ticket.land(value, &self.miss.options);
        }
        self.note(value.is_none());
    }

    /// `shared` is what followers can have of the failure. Returns a stale value if there is one.
    pub fn fail(&mut self, ending: Ending, shared: Option<Failure>) -> Option<AnyValue> {
        self.end_query(ending);
        let stale = self.ticket.take().and_then(|ticket| ticket.fail(shared));
        self.note(false);
        stale.inspect(|_| self.call.count(&self.miss.method.core, Counter::StaleHits))
    }

    /// The load was refused a permit, or timed out.
    pub fn refused(&mut self, why: Unavailable) -> Settled {
        self.fail(Ending::TimedOut, Some(Failure::Refused(why))).ok_or(Failure::Refused(why))
    }

    #[inline]
    fn end_query(&mut self, ending: Ending) {
        if let Some(query) = &mut self.query {
            query.end(ending);
        }
        self.query = None;
    }

    fn settle(&self, settled: Settled) -> Start {
        self.note(matches!(settled, Ok(None)));
        Start::Settled(settled)
    }

    /// Tells the watch how the miss ended. It has heard of a deferred one, but not of its null.
    #[inline]
    fn note(&self, is_null: bool) {
        let Miss { method, caller, .. } = self.miss;
        if is_null && self.call.purpose != Purpose::Refresh {
            method.core.count(Counter::NullMisses);
            method.note_absent(self.key_for_alerts.as_ref().map(K::view), &|| caller.clone());
        } else if !self.call.is_background() {
            method.core.note_miss();
        }
    }
}
