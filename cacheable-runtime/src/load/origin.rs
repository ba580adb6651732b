//! Runs a method's body, within its limits and its timeout.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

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
    mut body: Pin<&mut impl Future<Output = R>>,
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
    let result = poll_fn(|context| {
        let _inside = nesting::enter(call);
        match record.in_span(|| body.as_mut().poll(context)) {
            Poll::Ready(answer) => Poll::Ready(answer.into_result().map_err(Failed::Error)),
            Poll::Pending => timeout
                .poll(context)
                .map(|()| Err(Failed::Refused(Unavailable::TimedOut.counted(core)))),
        }
    })
    .await;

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
