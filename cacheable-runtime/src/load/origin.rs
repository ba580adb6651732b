//! One run of a method's body, within its limits and its timeout.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use super::{Call, nesting};
use crate::flight::Ticket;
use crate::limits::{Permit, Unavailable};
use crate::method::Core;
use crate::monitor::{Ending, LoadRecord};

pub(crate) struct Query<'a> {
    core: &'a Core,
    call: Call<'a>,
    record: LoadRecord<'a>,
    permit: Option<Box<Permit<'a>>>,
}

/// Waits for leave from `Limits`, if the call needs it.
pub(super) async fn permit<'a>(
    core: &Core,
    call: Call<'a>,
    tickets: &[Ticket<'_>],
) -> Result<Option<Box<Permit<'a>>>, Unavailable> {
    let Some(limits) = call.options.limits.as_ref().filter(|_| !call.holds_permit()) else {
        return Ok(None);
    };
    let permit = limits.acquire().await.map_err(|why| why.counted(core))?;
    tickets.iter().for_each(Ticket::got_permit);
    Ok(Some(Box::new(permit)))
}

impl<'a> Query<'a> {
    #[inline(always)]
    pub fn start(core: &'a Core, call: Call<'a>, permit: Option<Box<Permit<'a>>>) -> Self {
        Self { core, call, record: LoadRecord::start(core, call.is_background()), permit }
    }

    /// Hold the result while a sync body runs, or a step of an async one.
    #[inline(always)]
    pub fn enter(&self) -> impl Sized {
        (nesting::enter(&self.call), self.record.enter_span())
    }

    /// Nothing is awaited after the body, so its error need not be `Send`.
    #[inline]
    pub async fn drive<R>(&self, body: impl Future<Output = R>) -> Result<R, Unavailable> {
        let clock = &self.core.context.clock;
        let mut timeout = clock.alarm(clock.after(self.call.options.timeout));
        let mut running = Running { body: pin!(Some(body)), query: self, has_ended: false };
        poll_fn(|context| match running.poll(context) {
            Poll::Ready(returned) => Poll::Ready(Ok(returned)),
            Poll::Pending if timeout.poll(context).is_pending() => Poll::Pending,
            Poll::Pending => Poll::Ready(Err(Unavailable::TimedOut.counted(self.core))),
        })
        .await
    }

    /// Says how the body ended, which is recorded when the query is dropped.
    #[inline]
    pub fn end(&mut self, ending: Ending) {
        self.record.end(ending);
        if let Some(permit) = &mut self.permit {
            permit.finish(ending == Ending::Answered);
        }
    }
}

/// Drops a body that timed out or was cancelled before its permit goes to the next load, since the
/// body may hold a connection.
struct Running<'a, F> {
    body: Pin<&'a mut Option<F>>,
    query: &'a Query<'a>,
    has_ended: bool,
}

impl<F: Future> Running<'_, F> {
    #[inline]
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<F::Output> {
        let Some(body) = self.body.as_mut().as_pin_mut() else { return Poll::Pending };
        let _inside = self.query.enter();
        let poll = body.poll(context);
        self.has_ended = poll.is_ready();
        poll
    }
}

impl<F> Drop for Running<'_, F> {
    #[inline]
    fn drop(&mut self) {
        if !self.has_ended {
            let _inside = self.query.enter();
            self.body.set(None);
        }
    }
}
