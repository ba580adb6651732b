//! `refresh` and `defer`: answer now, load later.

use std::pin::pin;

use super::{ErrorSharing, Executor, Loaded, Miss, Purpose, to_answer};
use crate::limits::Unavailable;
use crate::method::State;
use crate::monitor::Counter;
use crate::store::{Afterlife, Standing};
use crate::time::{NEVER, Nanos};
use crate::types::{Answer, Key, Value};

impl<B: Key, K: Key, V: Value> Miss<B, K, V> {
    /// Like `answer`, for a body that can outlive its caller.
    pub(crate) async fn answer_or_queue<R: Answer<Value = V> + 'static>(
        mut self,
        executor: Executor,
        errors: ErrorSharing<R::Error>,
        body: impl Future<Output = R> + Send + 'static,
    ) -> Loaded<R> {
        let core = &self.method.core;
        let key = self.key.as_ref().map(<(B, K)>::view);
        let (value, standing) = key.and_then(|key| self.method.inspect(self.hash, key)).unzip();
        let (answer, reservation) = match (value, standing) {
            (Some(value), Some(Standing::Fresh | Standing::Due)) => {
                core.count(if value.item().is_some() { Counter::Hits } else { Counter::NullHits });
                (Ok(value), self.reserve_refresh())
            }
            // A key that is too large to keep would be deferred for ever.
            (stale, _) if self.options.defer && self.key.is_some() => {
                if let Err(why) = self.count_and_check_caller() {
                    return self.refuse(why);
                }
                let answer = stale.ok_or_else(|| Unavailable::Deferred.counted(core));
                core.add(Counter::StaleHits, answer.is_ok().into());
                core.note_miss();
                let may_load = standing != Some(Standing::Resting);
                (answer, may_load.then(|| self.reserve_deferred()).flatten())
            }
            _ => return self.answer(errors, body).await,
        };
        if let Some(reservation) = reservation {
            let method = self.method.clone();
            let pools = match reservation {
                Reservation::Refresh { .. } => &method.core.context.workers.refreshing,
                Reservation::Deferred { .. } => &method.core.context.workers.deferring,
            };
            let job = Job { miss: self, reservation: Some(reservation) };
            if !pools.submit(executor, Box::pin(job.run(errors, body))) {
                method.core.count(Counter::DroppedJobs);
            }
        }
        to_answer(Ok(answer?))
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
struct Job<B: Key, K: Key, V: Value> {
    miss: Miss<B, K, V>,
    reservation: Option<Reservation>,
}

impl<B: Key, K: Key, V: Value> Job<B, K, V> {
    async fn run<R: Answer<Value = V>>(
        mut self,
        errors: ErrorSharing<R::Error>,
        body: impl Future<Output = R>,
    ) {
        let (miss, body) = (&mut self.miss, pin!(Some(body)));
        match &mut self.reservation {
            Some(Reservation::Refresh { job }) => {
                if !miss.change_refreshing(*job, Afterlife::refresh_started) {
                    return;
                }
                if miss.load(Purpose::Refresh, errors, body).await.is_none() {
                    // Another load of the key is running, so this is no failure.
                    self.reservation = None;
                }
            }
            Some(Reservation::Deferred { until }) => {
                *until = miss.method.core.context.clock.after(miss.options.load.lock_timeout);
                miss.method.locked(|state| state.deferred.insert(miss.hash, *until));
                let key = miss.key_for_alerts();
                if let Some(Ok(value)) = miss.load(Purpose::Deferred, errors, body).await
                    && value.item().is_none()
                {
                    miss.note_absent(key);
                }
            }
            None => {}
        }
    }
}

impl<B: Key, K: Key, V: Value> Drop for Job<B, K, V> {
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
