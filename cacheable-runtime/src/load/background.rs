//! `refresh` and `defer`: answer now, load later.

use std::pin::Pin;

use super::{ErrorType, Executor, Miss, Purpose, Settled, Start};
use crate::flight::Failure;
use crate::limits::Unavailable;
use crate::method::State;
use crate::monitor::{Counter, Ending};
use crate::store::{Afterlife, Standing};
use crate::time::{NEVER, Nanos};
use crate::types::{AnyValue, Key};

/// What a body returned: its value, or else what followers can have of its error.
pub(crate) type Erased = Result<AnyValue, Option<Failure>>;
type Body = Pin<Box<dyn Future<Output = Erased> + Send>>;

/// What to do about a miss whose body can outlive its caller.
pub(crate) enum Plan<'a, B: Key, K: Key> {
    /// Answer at once, and hand the job its body if there is one.
    Answer(Settled, Option<Job<B, K>>),
    Load(Miss<'a, B, K>),
}

impl<'a, B: Key, K: Key> Miss<'a, B, K> {
    pub fn plan(self) -> Plan<'a, B, K> {
        let core = &self.method.core;
        let key = self.key.as_ref().map(<(B, K)>::view);
        let (value, standing) = key.and_then(|key| self.method.copy(self.hash, key)).unzip();
        let (answer, reservation) = match (value, standing) {
            (Some(value), Some(Standing::Fresh | Standing::Due)) => {
                core.count(if value.is_some() { Counter::Hits } else { Counter::NullHits });
                (Ok(value), self.reserve_refresh())
            }
            // A key that is too large to keep would be deferred for ever.
            (stale, _) if self.options.defer && self.key.is_some() => {
                if let Some(denied) = self.count_or_deny(self.key.as_ref()) {
                    return Plan::Answer(denied, None);
                }
                let answer =
                    stale.ok_or_else(|| Failure::Refused(Unavailable::Deferred.counted(core)));
                core.add(Counter::StaleHits, answer.is_ok().into());
                core.note_miss();
                let may_load = standing != Some(Standing::Resting);
                (answer, may_load.then(|| self.reserve_deferred()).flatten())
            }
            _ => return Plan::Load(self),
        };
        Plan::Answer(answer, reservation.map(|_| Job { miss: self.detach(), reservation }))
    }

    /// Of all the callers that find an entry due, one gets to refresh it.
    fn reserve_refresh(&self) -> Option<Reservation> {
        let key = <(B, K)>::view(self.key.as_ref()?);
        let now = self.method.core.context.clock.now();
        let job = self.method.locked(|State { store, .. }| {
            let entry = store.find(self.hash, |stored| <(B, K)>::matches(key, stored))?;
            let mut job = None;
            if store.standing(entry, now) == Standing::Due {
                store.change_afterlife(entry, |life| {
                    job = life.reserve_refresh(now, self.options.load.lock_timeout);
                });
            }
            job
        })?;
        self.method.core.count(Counter::Refreshes);
        Some(Reservation::Refresh { job })
    }

    fn reserve_deferred(&self) -> Option<Reservation> {
        let now = self.method.core.context.clock.now();
        self.method.locked(|State { deferred, .. }| {
            deferred.get(&self.hash).is_none_or(|&until| until <= now).then(|| {
                deferred.insert(self.hash, NEVER);
                Reservation::Deferred { until: NEVER }
            })
        })
    }

    /// Changes the entry that waits for `job`. One that was evicted, invalidated or replaced does not.
    fn change_refreshing(&self, job: u32, change: impl FnOnce(&mut Afterlife)) -> bool {
        let mut waits = false;
        self.method.locked(|State { store, .. }| {
            let Some(entry) = store.find_refreshing(self.hash) else { return };
            store.change_afterlife(entry, |life| {
                waits = life.awaits_job(job);
                if waits {
                    change(life);
                }
            });
        });
        waits
    }
}

/// What keeps a key to one job. It lasts while the job is queued, and `lock_timeout` while it runs.
#[derive(Clone, Copy)]
enum Reservation {
    Refresh { job: u32 },
    Deferred { until: Nanos },
}

/// A background load. However it ends, even unstarted, it frees its key for another.
pub(crate) struct Job<B: Key, K: Key> {
    miss: Miss<'static, B, K>,
    reservation: Option<Reservation>,
}

impl<B: Key, K: Key> Job<B, K> {
    pub fn submit(self, executor: Executor, body: Body) {
        let method = self.miss.method.to_arc();
        let pools = match self.reservation {
            Some(Reservation::Refresh { .. }) => &method.core.context.workers.refreshing,
            _ => &method.core.context.workers.deferring,
        };
        if !pools.submit(executor, Box::pin(self.run(body))) {
            method.core.count(Counter::DroppedJobs);
        }
    }

    async fn run(mut self, body: Body) {
        let miss = &mut self.miss;
        let purpose = match &mut self.reservation {
            Some(Reservation::Refresh { job })
                if miss.change_refreshing(*job, Afterlife::refresh_started) =>
            {
                Purpose::Refresh
            }
            Some(Reservation::Deferred { until }) => {
                *until = miss.method.core.context.clock.after(miss.options.load.lock_timeout);
                miss.method.locked(|state| state.deferred.insert(miss.hash, *until));
                Purpose::Deferred
            }
            _ => return,
        };
        let mut load = miss.load(purpose);
        match load.start(ErrorType::None).await {
            Start::Run => match load.query().drive(body).await {
                Ok(Ok(value)) => load.succeed(value.as_deref()),
                Ok(Err(shared)) => drop(load.fail(Ending::Failed, shared)),
                Err(why) => drop(load.refused(why)),
            },
            // Another load of the key is running, so this is no failure.
            Start::Superfluous if purpose == Purpose::Refresh => self.reservation = None,
            Start::Superfluous | Start::Settled(_) => {}
        }
    }
}

impl<B: Key, K: Key> Drop for Job<B, K> {
    fn drop(&mut self) {
        let Miss { method, hash, options, .. } = &self.miss;
        match self.reservation {
            // A refresh that worked has replaced the entry that waited for it.
            Some(Reservation::Refresh { job }) => {
                let now = method.core.context.clock.now();
                let back_off = |life: &mut Afterlife| life.refresh_failed(now, options.refresh);
                let failed = self.miss.change_refreshing(job, back_off);
                method.core.add(Counter::RefreshFailures, failed.into());
            }
            Some(Reservation::Deferred { until }) => method.locked(|State { deferred, .. }| {
                if deferred.get(hash) == Some(&until) {
                    deferred.remove(hash);
                }
            }),
            None => {}
        }
    }
}
