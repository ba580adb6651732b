//! One run of a method's body, and its one ending, whether it loads one key or many.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use super::nesting::{self, Inside};
use super::ticket::{Lineage, Ticket};
use crate::dependency::{Basis, Quality, Trace, scope};
use crate::engine::audit::Budget;
use crate::engine::{Core, Options, Scoping};
use crate::limits::{Permit, Unavailable};
use crate::shard::{Failure, LoaderId};
use crate::stats::{Ending, LoadRecord};
use crate::time::{NEVER, Nanos};
use crate::types::{AnyValue, ValueRef};
use crate::wait::Progress;

/// A call that missed, as others see it while it waits or loads.
#[derive(Clone)]
pub(super) struct Loader {
    pub id: LoaderId,
    /// `None` for a call that has its thread to itself.
    pub progress: Option<Arc<Progress>>,
}

impl Loader {
    #[inline]
    pub fn new(is_polled: bool) -> Self {
        Self { id: nesting::new_loader(), progress: is_polled.then(Arc::default) }
    }

    /// Wraps each poll of the call.
    #[inline]
    pub fn step<T>(
        &self,
        context: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let _inside = nesting::enter(self.id);
        match &self.progress {
            Some(progress) => {
                progress.track(context.waker(), || poll(&mut Context::from_waker(context.waker())))
            }
            None => poll(context),
        }
    }
}

/// Dropped before its ending, it counts as cancelled or panicked.
pub(crate) struct Query<'a> {
    core: &'a Core,
    loader: Loader,
    timeout: Nanos,
    record: LoadRecord<'a>,
    permit: Option<Box<Permit>>,
    /// Made by the body's first cached call.
    trace: OnceLock<Arc<Trace>>,
    pub(super) audit: Option<Budget>,
}

impl<'a> Query<'a> {
    #[inline(always)]
    pub(super) fn new(
        core: &'a Core,
        loader: Loader,
        permit: Option<Box<Permit>>,
        timeout: Nanos,
        now: Nanos,
    ) -> Self {
        let record = LoadRecord::new(&core.meter, now);
        Self { core, loader, timeout, record, permit, trace: OnceLock::new(), audit: None }
    }

    /// Apart from `new`, so that a query is built in its place and never moved.
    #[inline(always)]
    pub(super) fn start(&mut self, is_background: bool) {
        self.record.start(is_background);
    }

    /// Runs a sync body.
    #[inline(always)]
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> R {
        let _inside = nesting::enter(self.loader.id);
        self.as_body(body)
    }

    /// Each guard is a variable of its own, as moving them together costs a miss a tenth more.
    #[inline(always)]
    fn as_body<R>(&self, body: impl FnOnce() -> R) -> R {
        let _in_body = scope::enter_body(self.loader.id.0, &self.trace);
        let _in_audit = self.audit.as_ref().map(Budget::enter);
        let _lent = self.permit.as_deref().map(Permit::lend);
        let _span = self.record.enter_span();
        body()
    }

    /// Nothing is awaited after the body, so its error need not be `Send`.
    #[inline]
    pub async fn drive<R>(&self, body: impl Future<Output = R>) -> Result<R, Unavailable> {
        let meter = &self.core.meter;
        let deadline = meter.clock.after(self.timeout);
        let mut alarm = (deadline != NEVER).then(|| meter.clock.alarm());
        let mut running = RunningBody { body: pin!(Some(body)), query: self, has_ended: false };
        poll_fn(|context| match running.poll(context) {
            Poll::Ready(returned) => Poll::Ready(Ok(returned)),
            Poll::Pending
                if alarm.as_mut().is_some_and(|it| !it.arm(deadline, context.waker())) =>
            {
                Poll::Ready(Err(Unavailable::TimedOut.counted(meter)))
            }
            Poll::Pending => Poll::Pending,
        })
        .await
    }

    /// Lands each ticket with the value at its position. One without a value is given up.
    /// `basis_at` adds a key's own patterns to what the body's cached calls depend on.
    #[inline(always)]
    pub(super) fn succeed<'v>(
        &mut self,
        tickets: &mut [Option<Ticket<'_>>],
        options: &Options,
        parent: Option<&Trace>,
        value_at: impl Fn(usize) -> Option<ValueRef<'v>>,
        basis_at: impl Fn(usize, ValueRef<'v>, Option<&Basis>) -> Option<Basis>,
    ) {
        let (_inside, now) = self.end(Ending::Answered);
        let (quality, inner) = (
            self.quality(),
            self.trace.get().map(|trace| self.core.finish_trace(trace, tickets.len())),
        );
        for (position, ticket) in tickets.iter_mut().enumerate() {
            match (ticket, value_at(position)) {
                (ticket, Some(value)) if quality != Quality::Private => {
                    self.core.note_load(value.is_none(), inner.is_some());
                    let basis = basis_at(position, value, inner.as_deref());
                    let lineage = Lineage { basis: basis.as_ref(), parent };
                    match ticket {
                        Some(ticket) => ticket.land(value, options, now, lineage),
                        None => lineage.pass_on_unstored(self.core, value, options, now),
                    }
                }
                (ticket, _) => {
                    ticket.take().into_iter().for_each(Ticket::give_up);
                    parent.inspect(|parent| parent.spoil(quality.max(Quality::Unsure)));
                }
            }
        }
        self.core.context.sweeper.help(now);
    }

    #[inline]
    pub(super) fn quality(&self) -> Quality {
        self.trace
            .get()
            .map_or(Quality::Sound, |trace| trace.quality(self.core.scoping == Scoping::Unstated))
    }

    /// `shared` is what waiters can have of the failure. Returns each key's stale value, if any.
    pub(super) fn fail(
        &mut self,
        tickets: &mut [Option<Ticket<'_>>],
        shared: Option<Failure>,
    ) -> Vec<Option<AnyValue>> {
        let timed_out = matches!(shared, Some(Failure::Refused(_)));
        let _inside = self.end(if timed_out { Ending::TimedOut } else { Ending::Failed });
        fail_each(tickets, shared.filter(|_| timed_out || self.quality() != Quality::Private))
    }

    /// Frees the permit, before any waiter can take over and need it.
    #[inline(always)]
    fn end(&mut self, ending: Ending) -> (Inside, Nanos) {
        let now = self.record.end(ending);
        if let Some(mut permit) = self.permit.take() {
            permit.finish(ending == Ending::Answered);
        }
        (nesting::enter(self.loader.id), now)
    }
}

pub(super) fn fail_each(
    tickets: &mut [Option<Ticket<'_>>],
    shared: Option<Failure>,
) -> Vec<Option<AnyValue>> {
    tickets.iter_mut().map(|ticket| ticket.take()?.fail(shared.clone())).collect()
}

/// Drops a body that timed out or was cancelled before its permit goes to the next load, since the
/// body may hold a connection.
struct RunningBody<'a, F> {
    body: Pin<&'a mut Option<F>>,
    query: &'a Query<'a>,
    has_ended: bool,
}

impl<F: Future> RunningBody<'_, F> {
    #[inline]
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<F::Output> {
        let Some(body) = self.body.as_mut().as_pin_mut() else { return Poll::Pending };
        let poll =
            self.query.as_body(|| self.query.loader.step(context, |context| body.poll(context)));
        self.has_ended = poll.is_ready();
        poll
    }
}

impl<F> Drop for RunningBody<'_, F> {
    #[inline]
    fn drop(&mut self) {
        if !self.has_ended {
            self.query.run(|| self.body.set(None));
        }
    }
}
