//! Runs a method's body, within its limits and its timeout.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{Call, Failed, nesting};
use crate::flight::Ticket;
use crate::limits::Unavailable;
use crate::method::Core;
use crate::monitor::{Ending, LoadRecord};
use crate::types::Answer;

/// Nothing is awaited after the body, so its error need not be `Send`.
#[inline]
pub(super) async fn query<V, R: Answer>(
    core: &Core,
    call: &Call<'_>,
    tickets: &[Ticket<'_, V>],
    body: Pin<&mut Option<impl Future<Output = R>>>,
) -> Result<R::Value, Failed<R::Error>> {
    let mut permit = None;
    if let Some(limits) = &call.options.limits
        && !call.holds_permit()
    {
        let refused = |why: Unavailable| Failed::Refused(why.counted(core));
        permit = Some(limits.acquire().await.map_err(refused)?);
        tickets.iter().for_each(Ticket::got_permit);
    }

    let clock = &core.context.clock;
    let mut timeout = clock.alarm(clock.after(call.options.timeout));
    let record = LoadRecord::start(core, call.is_background());
    let mut running = Running { body, call, has_ended: false };
    let result = poll_fn(|context| match record.in_span(|| running.poll(context)) {
        Poll::Ready(answer) => Poll::Ready(answer.into_result().map_err(Failed::Error)),
        Poll::Pending => timeout
            .poll(context)
            .map(|()| Err(Failed::Refused(Unavailable::TimedOut.counted(core)))),
    })
    .await;
    drop(running);

    record.end(match result {
        Ok(_) => Ending::Answered,
        Err(Failed::Error(_)) => Ending::Failed,
        Err(Failed::Refused(_)) => Ending::TimedOut,
    });
    if let Some(permit) = permit {
        permit.finish(result.is_ok());
    }
    result
}

/// Drops a body that timed out or was cancelled before its permit goes to the next load, since the
/// body may hold a connection.
struct Running<'a, F> {
    body: Pin<&'a mut Option<F>>,
    call: &'a Call<'a>,
    has_ended: bool,
}

impl<F: Future> Running<'_, F> {
    #[inline]
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<F::Output> {
        let _inside = nesting::enter(self.call);
        let poll = self.body.as_mut().as_pin_mut().expect("a body runs once").poll(context);
        self.has_ended = poll.is_ready();
        poll
    }
}

impl<F> Drop for Running<'_, F> {
    #[inline]
    fn drop(&mut self) {
        if !self.has_ended {
            let _inside = nesting::enter(self.call);
            self.body.set(None);
        }
    }
}
