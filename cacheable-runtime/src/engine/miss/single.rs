//! The miss of a method of one key: a shortcut if it waits for nothing, and else a batch of one.

use std::ops::Deref;
use std::sync::Arc;

use super::errors::ErrorType;
use super::query::{Loader, Query};
use super::request::{Keys, Request};
use super::rounds::{Miss, Step};
use super::ticket::Ticket;
use crate::dependency::scope;
use crate::engine::key::KeyOf;
use crate::engine::{AnyKey, Core, Method, Options};
use crate::pattern::Patterns;
use crate::shard::Failure;
use crate::stats::{Counter, Describe};
use crate::sync::block_on;
use crate::table::ArcRef;
use crate::time::Nanos;
use crate::types::{AnyValue, Key, Stored, ValueRef, View};

/// A call that has to load. It borrows no argument, so the body is free to take them.
pub(crate) struct Single<'a, B: Key, K: Key> {
    pub(super) method: MaybeOwned<'a, Method<B, K>>,
    hash: u64,
    /// `None` once a load has taken it.
    key: Option<Stored<B, K>>,
    pub(super) options: Options,
    pub(super) caller: Option<String>,
    now: Nanos,
}

/// Borrowed where it can be, since all threads would contend for the reference count.
pub(super) enum MaybeOwned<'a, T> {
    Borrowed(ArcRef<'a, T>),
    Owned(Arc<T>),
}

impl<T> MaybeOwned<'_, T> {
    pub fn to_arc(&self) -> Arc<T> {
        match self {
            Self::Borrowed(borrowed) => borrowed.to_arc(),
            Self::Owned(owned) => Arc::clone(owned),
        }
    }
}

impl<T> Deref for MaybeOwned<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Self::Borrowed(borrowed) => borrowed.get(),
            Self::Owned(owned) => owned,
        }
    }
}

struct OneKey<B: Key, K: Key> {
    method: Arc<Method<B, K>>,
    hash: u64,
    key: Stored<B, K>,
}

impl<B: Key, K: Key> Keys for OneKey<B, K> {
    fn with_key(&self, _: usize, act: &mut dyn FnMut(&dyn AnyKey)) {
        act(&KeyOf { method: &self.method, hash: self.hash, key: <(B, K)>::view(&self.key) });
    }
}

impl<'a, B: Key, K: Key> Single<'a, B, K> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(
        method: ArcRef<'a, Method<B, K>>,
        (hash, now): (u64, Nanos),
        key: View<'_, B, K>,
        options: Options,
        caller: Describe<'_>,
    ) -> Self {
        let core = &method.get().core;
        let wants_caller = options.limits.is_some() || core.meter.has_alerts();
        Self {
            method: MaybeOwned::Borrowed(method),
            hash,
            key: Some(<(B, K)>::store(key)),
            options: options.for_tiers(core.has_tier),
            caller: if wants_caller { caller() } else { None },
            now,
        }
    }

    /// Lets go of the `Cache`, for a body that takes it along or outlives it.
    #[inline]
    pub fn detach(self) -> Single<'static, B, K> {
        let Self { method, hash, key, options, caller, now } = self;
        Single { method: MaybeOwned::Owned(method.to_arc()), hash, key, options, caller, now }
    }

    /// `is_polled` says whether the body is a future.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn load(&mut self, is_polled: bool) -> Load<'_> {
        let core = &self.method.core;
        if self.options.limits.is_none()
            && !core.has_tier
            && core.context.auditor.is_none()
            && !core.meter.alerts_show_keys()
            && !scope::is_active()
        {
            let loader = Loader::new(is_polled);
            // The flight takes the key, which the value's patterns are then made from.
            let mut copy = core.has_patterns().then(|| <(B, K)>::store(self.view()));
            let key = if copy.is_some() { &mut copy } else { &mut self.key };
            if let Some(flight) =
                self.method.try_lead(self.hash, key, (&loader, &self.options), self.now)
            {
                let Self { method, options, caller, now, .. } = &*self;
                let (core, key) = (&method.core, &*self as &dyn Reader);
                let tickets = [Some(Ticket::new(&**method, flight, loader.id))];
                let query = Query::new(core, loader, None, options.timeout, *now);
                return Load::Shortcut(Shortcut { query, tickets, core, key, options, caller });
            }
        }
        let Self { method, hash, key, options, caller, .. } = self;
        Load::Full(Self::full_miss(method, *hash, key, options, caller.take()))
    }

    #[inline(never)]
    fn full_miss<'m>(
        method: &'m MaybeOwned<'_, Method<B, K>>,
        hash: u64,
        key: &mut Option<Stored<B, K>>,
        options: &Options,
        caller: Option<String>,
    ) -> Box<Miss<'m>> {
        let key = key.take().expect("a call loads once");
        let keys = Box::new(OneKey { method: method.to_arc(), hash, key });
        let mut request = Request::new(keys, options.clone(), caller);
        request.add_missing(0);
        Box::new(Miss::new(&**method, request, false))
    }

    pub(super) fn view(&self) -> View<'_, B, K> {
        <(B, K)>::view(self.key.as_ref().expect("no load has started"))
    }

    pub(super) fn at<R>(&self, act: impl FnOnce(&dyn AnyKey) -> R) -> R {
        let method = self.method.to_arc();
        act(&KeyOf { method: &method, hash: self.hash, key: <(B, K)>::shorten(self.view()) })
    }

    pub(super) fn into_request(mut self) -> Request<'static> {
        let key = self.key.take().expect("no load has started");
        let keys = Box::new(OneKey { method: self.method.to_arc(), hash: self.hash, key });
        Request::new(keys, self.options, self.caller)
    }
}

/// A call, for code that does not know the type of its key.
trait Reader: Sync {
    fn patterns(&self, value: ValueRef<'_>) -> Patterns;
}

impl<B: Key, K: Key> Reader for Single<'_, B, K> {
    fn patterns(&self, value: ValueRef<'_>) -> Patterns {
        self.method.own_patterns(self.view(), value)
    }
}

/// What a call gets in place of running its body.
pub(crate) type Reply = Result<AnyValue, Failure>;

/// One key on its way to the body and back. Dropped at any point, it lets the next caller load.
pub(crate) enum Load<'a> {
    Shortcut(Shortcut<'a>),
    Full(Box<Miss<'a>>),
}

/// Most misses wait for nothing, and need neither a future nor an allocation.
pub(crate) struct Shortcut<'a> {
    query: Query<'a>,
    tickets: [Option<Ticket<'a>>; 1],
    core: &'a Core,
    key: &'a dyn Reader,
    options: &'a Options,
    caller: &'a Option<String>,
}

impl<'a> Load<'a> {
    /// Returns the answer, or `None` to run the body in `query` and then call `succeed` or `fail`.
    /// `errors` is the type of error that the call could take from another's load.
    #[inline]
    pub async fn start(&mut self, errors: ErrorType) -> Option<Reply> {
        let miss = self.start_shortcut()?;
        // Boxed, so that the future of a call that takes the shortcut has no room for it.
        Box::pin(Self::wait(miss, errors)).await
    }

    /// `start`, for a sync caller.
    #[inline(always)]
    pub fn start_blocking(&mut self, errors: ErrorType) -> Option<Reply> {
        let miss = self.start_shortcut()?;
        Self::wait_blocking(miss, errors)
    }

    /// Returns the miss, if there is no shortcut.
    #[inline(always)]
    fn start_shortcut(&mut self) -> Option<&mut Miss<'a>> {
        match self {
            Self::Shortcut(Shortcut { query, core, .. }) => {
                core.meter.count(Counter::Misses);
                query.start(false);
                None
            }
            Self::Full(miss) => Some(miss),
        }
    }

    #[inline(never)]
    fn wait_blocking(miss: &mut Miss<'a>, errors: ErrorType) -> Option<Reply> {
        block_on(Self::wait(miss, errors))
    }

    async fn wait(miss: &mut Miss<'a>, errors: ErrorType) -> Option<Reply> {
        match miss.next(errors).await {
            Step::Load => None,
            Step::Done => Some(Ok(miss.answers.pop().expect("the key was missing").1)),
            Step::Failed(failure) => Some(Err(failure)),
        }
    }

    #[inline]
    pub fn query(&self) -> &Query<'a> {
        match self {
            Self::Shortcut(shortcut) => &shortcut.query,
            Self::Full(miss) => miss.query(),
        }
    }

    /// Returns the hit to answer with instead, if an audit cannot trust the value.
    pub fn succeed(&mut self, value: ValueRef<'_>) -> Option<AnyValue> {
        let Shortcut { query, tickets, core, key, options, caller } = match self {
            Self::Shortcut(shortcut) => shortcut,
            Self::Full(miss) => {
                miss.succeed(&|_| Some(value));
                return Some(miss.answers.pop()?.1);
            }
        };
        query.succeed(
            tickets,
            options,
            None,
            |_| Some(value),
            |_, value, inner| core.basis_if_needed(|| key.patterns(value), inner),
        );
        if value.is_some() {
            core.meter.note_miss();
            return None;
        }
        core.meter.count(Counter::NullMisses);
        core.meter.note_absent(&|| None, &|| (*caller).clone());
        None
    }

    /// `shared` is what waiters can have of the failure. Returns a stale value if there is one.
    pub fn fail(&mut self, shared: Option<Failure>) -> Option<AnyValue> {
        let Shortcut { query, tickets, core, .. } = match self {
            Self::Shortcut(shortcut) => shortcut,
            Self::Full(miss) => return Some(miss.fail(shared).then(|| miss.answers.pop())??.1),
        };
        let stale = query.fail(tickets, shared).pop().flatten();
        core.meter.add(Counter::StaleHits, stale.is_some().into());
        core.meter.note_miss();
        stale
    }
}
