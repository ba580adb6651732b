//! `refresh` and `defer`: answer now, load later.

use std::pin::pin;

use super::{ErrorSharing, Executor, Loaded, Miss, Purpose, to_answer};
use crate::limits::Unavailable;
use crate::method::State;
use crate::monitor::Counter;
use crate::store::Standing;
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
        let (answer, purpose) = match (value, standing) {
            (Some(value), Some(Standing::Fresh | Standing::Due)) => {
                core.count(if value.item().is_some() { Counter::Hits } else { Counter::NullHits });
                (Ok(value), self.reserve_refresh())
            }
            // A key that is too large to keep would be deferred for ever.
            (stale, _) if self.options.defer && self.key.is_some() => {
                self.count_and_check_caller()?;
                let answer = stale.ok_or_else(|| Unavailable::Deferred.counted(core));
                core.add(Counter::StaleHits, answer.is_ok().into());
                let may_load = standing != Some(Standing::Resting);
                (answer, may_load.then(|| self.reserve_deferred()).flatten())
            }
            _ => return self.answer(errors, body).await,
        };
        if let Some(purpose) = purpose {
            let method = self.method.clone();
            let job = Job { miss: self, purpose, state: JobState::Queued };
            if !method.core.context.workers.submit(executor, Box::pin(job.run(errors, body))) {
                method.core.count(Counter::DroppedJobs);
            }
        }
        to_answer(Ok(answer?))
    }

    /// Of all the callers that find an entry due, one gets to refresh it.
    fn reserve_refresh(&self) -> Option<Purpose> {
        let key = <(B, K)>::view(self.key.as_ref()?);
        let now = self.method.core.context.clock.now();
        self.method
            .locked(|State { store, .. }| {
                let entry = store.find(self.hash, |stored| <(B, K)>::matches(key, stored))?;
                if store.standing(entry, now) != Standing::Due {
                    return None;
                }
                let mut reserved = false;
                store.change_afterlife(entry, |life| {
                    reserved = life.reserve_refresh(now, self.options.load.lock_timeout);
                });
                reserved.then_some(Purpose::Refresh)
            })
            .inspect(|_| self.method.core.count(Counter::Refreshes))
    }

    fn reserve_deferred(&self) -> Option<Purpose> {
        let reserved = self.method.locked(|state| state.deferred.insert(self.hash));
        reserved.then_some(Purpose::Deferred)
    }
}

/// A background load. However it ends, even unstarted, it frees its key for another.
struct Job<B: Key, K: Key, V: Value> {
    miss: Miss<B, K, V>,
    purpose: Purpose,
    state: JobState,
}

#[derive(PartialEq)]
enum JobState {
    Queued,
    Started,
    /// Another load of the key is running, and will do.
    Superfluous,
}

impl<B: Key, K: Key, V: Value> Job<B, K, V> {
    async fn run<R: Answer<Value = V>>(
        mut self,
        errors: ErrorSharing<R::Error>,
        body: impl Future<Output = R>,
    ) {
        let hash = self.miss.hash;
        let wanted = self.miss.method.locked(|state| match self.purpose {
            // An entry that has been evicted, invalidated or replaced needs no refresh.
            Purpose::Refresh => {
                let entry = state.store.find_refreshing(hash);
                entry
                    .inspect(|&entry| {
                        state.store.change_afterlife(entry, |life| life.refresh_started())
                    })
                    .is_some()
            }
            _ => state.deferred.remove(&hash),
        });
        self.state = JobState::Started;
        if !wanted || self.miss.load(self.purpose, errors, pin!(body)).await.is_none() {
            self.state = JobState::Superfluous;
        }
    }
}

impl<B: Key, K: Key, V: Value> Drop for Job<B, K, V> {
    fn drop(&mut self) {
        let Miss { method, hash, options, .. } = &self.miss;
        match (self.purpose, &self.state) {
            (_, JobState::Superfluous) | (Purpose::Deferred, JobState::Started) => {}
            (Purpose::Deferred, _) => drop(method.locked(|state| state.deferred.remove(hash))),
            // A refresh that worked has replaced the entry that waited for it.
            _ => {
                let now = method.core.context.clock.now();
                let failed = method.locked(|State { store, .. }| {
                    let entry = store.find_refreshing(*hash)?;
                    store.change_afterlife(entry, |life| life.refresh_failed(now, options.refresh));
                    Some(())
                });
                method.core.add(Counter::RefreshFailures, failed.is_some().into());
            }
        }
    }
}
