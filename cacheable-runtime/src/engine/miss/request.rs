//! What a call asks the miss path for.

use std::collections::HashSet;

use super::claim::Need;
use crate::engine::scope::once;
use crate::engine::{AnyKey, Core, Options};
use crate::limits::Unavailable;
use crate::shard::Freshness;
use crate::stats::Counter;
use crate::time::{NEVER, Nanos};

/// The keys of one call, by position.
pub(crate) trait Keys: Send + Sync {
    fn with_key(&self, position: usize, act: &mut dyn FnMut(&dyn AnyKey));
}

/// What keeps a key to one background load or refresh at a time.
#[derive(Clone, Copy)]
pub(crate) enum Reservation {
    Refresh { job: u32 },
    Deferred { until: Nanos },
}

/// However it ends, even unstarted, it frees the keys that it has reserved.
pub(crate) struct Request<'a> {
    keys: Box<dyn Keys + 'a>,
    pub options: Options,
    pub caller: Option<String>,
    pub(super) missing: Vec<usize>,
    pub(super) reserved: Vec<(usize, Reservation)>,
}

impl<'a> Request<'a> {
    pub fn new(keys: Box<dyn Keys + 'a>, options: Options, caller: Option<String>) -> Self {
        Self { keys, options, caller, missing: Vec::new(), reserved: Vec::new() }
    }

    /// Asks for a key that has no value to answer with.
    pub fn add_missing(&mut self, position: usize) {
        self.missing.push(position);
    }

    /// Asks for a key that the caller has reserved.
    pub fn add_reserved(&mut self, position: usize, reservation: Reservation) {
        self.reserved.push((position, reservation));
    }

    /// Leaves the refreshes of these keys to another load, so that they do not count as failed.
    pub(super) fn forget_refreshes(&mut self, positions: &HashSet<usize>) {
        self.reserved.retain(|(position, reservation)| {
            !(matches!(reservation, Reservation::Refresh { .. }) && positions.contains(position))
        });
    }

    pub(super) fn at<R>(&self, position: usize, act: impl FnOnce(&dyn AnyKey) -> R) -> R {
        once(act, |act| self.keys.with_key(position, act))
    }

    /// Starts the reserved loads' `lock_timeout`, and returns those that are still wanted. An entry
    /// that was evicted, invalidated or replaced meanwhile no longer waits for its refresh.
    pub(super) fn start_reserved(&mut self) -> Vec<(usize, Need)> {
        let (mut wanted, lock_timeout) = (Vec::new(), self.options.longest_wait());
        for (position, reservation) in &mut self.reserved {
            self.keys.with_key(*position, &mut |key| match reservation {
                Reservation::Refresh { job } => key.change_aging(&mut |aging| {
                    if aging.awaits_job(*job) {
                        aging.refresh_started();
                        wanted.push((*position, Need::Refresh));
                    }
                }),
                Reservation::Deferred { until } => {
                    *until = key.core().meter.clock.after(lock_timeout);
                    key.change_deferral(&mut |deferral| *deferral = Some(*until));
                    wanted.push((*position, Need::Value));
                }
            });
        }
        wanted
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        for &(position, reservation) in &self.reserved {
            self.at(position, |key| match reservation {
                // A refresh that worked has replaced the entry that waited for it.
                Reservation::Refresh { job } => key.change_aging(&mut |aging| {
                    if aging.awaits_job(job) {
                        let meter = &key.core().meter;
                        aging.refresh_failed(meter.clock.now(), self.options.refresh);
                        meter.count(Counter::RefreshFailures);
                    }
                }),
                Reservation::Deferred { until } => {
                    key.change_deferral(&mut |deferral| _ = deferral.take_if(|it| *it == until));
                }
            });
        }
    }
}

impl dyn AnyKey + '_ {
    /// Of all the callers that find an entry due, one that is not denied gets to refresh it.
    pub fn reserve_refresh(&self, options: &Options, caller: Option<&str>) -> Option<Reservation> {
        if is_denied(options, caller) {
            return None;
        }
        let (meter, mut job) = (&self.core().meter, None);
        let now = meter.clock.precise_now();
        self.change_aging(&mut |aging| {
            if aging.freshness(now) == Freshness::Due {
                job = aging.reserve_refresh(now, options.longest_wait());
            }
        });
        meter.add(Counter::Refreshes, job.is_some().into());
        job.map(|job| Reservation::Refresh { job })
    }

    pub(super) fn reserve_deferred(&self) -> Option<Reservation> {
        let (now, mut is_free) = (self.core().meter.clock.now(), false);
        self.change_deferral(&mut |deferral| {
            is_free = deferral.is_none_or(|until| until <= now);
            if is_free {
                *deferral = Some(NEVER);
            }
        });
        is_free.then_some(Reservation::Deferred { until: NEVER })
    }
}

/// Refuses a denied caller before it joins a flight, since its refusal is not for others to share.
pub(super) fn check_caller(
    core: &Core,
    options: &Options,
    caller: Option<&str>,
) -> Result<(), Unavailable> {
    if is_denied(options, caller) { Err(Unavailable::Denied.counted(&core.meter)) } else { Ok(()) }
}

fn is_denied(options: &Options, caller: Option<&str>) -> bool {
    options.limits.as_ref().zip(caller).is_some_and(|(limits, caller)| limits.is_denied(caller))
}
