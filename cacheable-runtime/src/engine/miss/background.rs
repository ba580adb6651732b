//! `refresh` and `defer`: answer now, load later.

use std::pin::Pin;
use std::sync::Arc;

use super::Executor;
use super::request::{Request, Reservation, check_caller};
use super::rounds::{Miss, Step};
use super::single::{Reply, Single};
use crate::dependency::{Quality, scope};
use crate::engine::{AnyKey, AnyMethod, Options};
use crate::limits::Unavailable;
use crate::shard::{Failure, Freshness};
use crate::stats::Counter;
use crate::types::key::size_of_key;
use crate::types::{AnyValue, Key};

/// What a body returned: its value, or else what waiters can have of its error.
pub(crate) type Erased = Result<AnyValue, Option<Failure>>;
type Body = Pin<Box<dyn Future<Output = Erased> + Send>>;

/// What to do about a miss whose body can outlive its caller.
pub(crate) enum Plan<'a, B: Key, K: Key> {
    /// Answer at once, and hand the job its body if there is one.
    Answer(Reply, Option<Job>),
    Load(Single<'a, B, K>),
}

impl<'a, B: Key, K: Key> Single<'a, B, K> {
    pub fn plan(self) -> Plan<'a, B, K> {
        // A key that is too large to keep would be deferred for ever.
        let may_defer = self.options.defer && size_of_key(self.view()).is_some();
        let Some((answer, reservation)) =
            self.at(|key| answer_now(key, &self.options, self.caller.as_deref(), may_defer))
        else {
            return Plan::Load(self);
        };
        let job = reservation.map(|reservation| {
            let (method, mut request) = (self.method.to_arc(), self.into_request());
            request.add_reserved(0, reservation);
            Job { request, method, is_refresh: matches!(reservation, Reservation::Refresh { .. }) }
        });
        Plan::Answer(answer, job)
    }
}

fn answer_now(
    key: &dyn AnyKey,
    options: &Options,
    caller: Option<&str>,
    may_defer: bool,
) -> Option<(Reply, Option<Reservation>)> {
    let meter = &key.core().meter;
    // A hit that is sampled for the audit runs the body in its own call.
    if key.core().context.auditor.is_some() && key.answer_at_hand().is_some() {
        return None;
    }
    let (stale, freshness) = match key.copy() {
        Some((value, Freshness::Fresh | Freshness::Due)) => {
            meter.count(if value.is_some() { Counter::Hits } else { Counter::NullHits });
            return Some((Ok(value), key.reserve_refresh(options, caller)));
        }
        copy if may_defer => copy.unzip(),
        _ => return None,
    };
    scope::spoil(Quality::Unsure);
    meter.count(Counter::Misses);
    meter.add(Counter::StaleHits, stale.is_some().into());
    meter.note_miss();
    let denial = check_caller(key.core(), options, caller).err();
    let why = || denial.unwrap_or_else(|| Unavailable::Deferred.counted(meter));
    let may_load = denial.is_none() && freshness != Some(Freshness::BackingOff);
    let answer = stale.ok_or_else(|| Failure::Refused(why()));
    Some((answer, may_load.then(|| key.reserve_deferred()).flatten()))
}

/// A background load.
pub(crate) struct Job {
    request: Request<'static>,
    method: Arc<dyn AnyMethod>,
    is_refresh: bool,
}

impl Job {
    pub fn submit(self, executor: Executor, body: Body) {
        let method = Arc::clone(&self.method);
        let workers = &method.core().context.workers;
        let pools = if self.is_refresh { &workers.refreshing } else { &workers.deferring };
        if !pools.submit(executor, Box::pin(self.run(body))) {
            method.core().meter.count(Counter::DroppedJobs);
        }
    }

    async fn run(self, body: Body) {
        let Self { request, method, .. } = self;
        let mut miss = Miss::new(&*method, request, true);
        if let Step::Load = miss.next(None).await {
            let returned = miss.query().drive(body).await;
            match returned.unwrap_or_else(|why| Err(Some(Failure::Refused(why)))) {
                Ok(value) => miss.succeed(&|_| Some(value.as_deref())),
                Err(shared) => _ = miss.fail(shared),
            }
        }
    }
}
