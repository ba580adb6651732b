//! Runs a method's body, within its limits and its timeout.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use super::{Call, Failed, nesting};
use crate::flight::Ticket;
use crate::limits::Unavailable;
use crate::method::Core;
use crate::monitor::Counter;
use crate::time::Nanos;
use crate::types::Answer;

/// Below this, reading the precise clock twice would be a large part of a miss.
const SLOW_LOAD: Nanos = 2_000;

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
    let stopwatch = Stopwatch::start(core);
    let result = poll_fn(|context| {
        let _inside = nesting::enter(call);
        match body.as_mut().poll(context) {
            Poll::Ready(answer) => Poll::Ready(answer.into_result().map_err(Failed::Error)),
            Poll::Pending => timeout
                .poll(context)
                .map(|()| Err(Failed::Refused(Unavailable::TimedOut.counted(core)))),
        }
    })
    .await;
    drop(stopwatch);

    if let Err(Failed::Error(_)) = result {
        core.count(Counter::LoadErrors);
    }
    if let Some(permit) = permit {
        permit.finish(result.is_ok());
    }
    result
}

/// Counts a load and its time. A run of quick loads is timed by the coarse clock, which is right on
/// average.
struct Stopwatch<'a> {
    core: &'a Core,
    precise: bool,
    started: Nanos,
}

impl<'a> Stopwatch<'a> {
    #[inline]
    fn start(core: &'a Core) -> Self {
        core.count(Counter::Loads);
        let precise = core.loads_are_slow.load(Relaxed);
        Self { core, precise, started: Self::read(core, precise) }
    }

    #[inline]
    fn read(core: &Core, precise: bool) -> Nanos {
        match precise {
            true => core.context.clock.precise_now(),
            false => core.context.clock.now(),
        }
    }
}

impl Drop for Stopwatch<'_> {
    #[inline]
    fn drop(&mut self) {
        let elapsed = Self::read(self.core, self.precise).saturating_sub(self.started);
        self.core.add(Counter::LoadNanos, elapsed);
        if (elapsed >= SLOW_LOAD) != self.precise {
            self.core.loads_are_slow.store(!self.precise, Relaxed);
        }
    }
}
