//! Protects one database from the loads of all the methods over it.

mod breaker;
mod builder;
mod deny_list;
mod rate;
mod slots;
mod unavailable;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use breaker::{Breaker, Pass};
pub use builder::LimitsBuilder;
use deny_list::DenyList;
use rate::Rate;
use slots::{Slot, Slots};
pub use unavailable::Unavailable;

use crate::time::{Clock, nanos};

/// Limits on the loads of every method that names them with `limits = ..`. Clones share them.
///
/// They apply to loads only: a hit is always served.
///
/// ```
/// # use std::time::Duration;
/// # use cacheable_runtime::Limits;
/// let limits = Limits::builder()
///     .max_concurrent(16)
///     .per_second(2_000)
///     .breaker(5, Duration::from_secs(2))
///     .build();
/// limits.deny("203.0.113.7", Duration::from_secs(600));
/// ```
#[derive(Clone, Default)]
pub struct Limits(Arc<Inner>);

#[derive(Default)]
struct Inner {
    clock: Clock,
    slots: Option<Slots>,
    rate: Option<Rate>,
    breaker: Option<Breaker>,
    denied: DenyList,
}

impl Limits {
    /// Starts with no limits at all.
    pub fn builder() -> LimitsBuilder {
        LimitsBuilder::default()
    }

    /// Refuses the loads of `caller`, as `caller = ..` displays it, for `duration` from now.
    ///
    /// The list holds 100,000 callers. Beyond that, the one whose time ends first gives way.
    pub fn deny(&self, caller: impl fmt::Display, duration: Duration) {
        let now = self.0.clock.now();
        self.0.denied.set(caller.to_string(), now.saturating_add(nanos(duration)), now);
    }

    /// Takes `caller` off the deny list.
    pub fn allow(&self, caller: impl fmt::Display) {
        self.deny(caller, Duration::ZERO);
    }

    pub(crate) fn is_denied(&self, caller: &str) -> bool {
        self.0.denied.contains(caller, self.0.clock.now())
    }

    /// The same for all clones.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) async fn acquire(&self) -> Result<Permit<'_>, Unavailable> {
        let Inner { clock, slots, rate, breaker, .. } = &*self.0;
        // The breaker is asked twice: a call should not queue in vain, and it may open meanwhile.
        if breaker.as_ref().is_some_and(|breaker| breaker.refuses(clock.now())) {
            return Err(Unavailable::BreakerOpen);
        }
        let slot = match slots {
            Some(slots) => Some(slots.acquire(clock).await.ok_or(Unavailable::Overloaded)?),
            None => None,
        };
        let pass = match breaker {
            Some(breaker) => Some(breaker.pass(clock).ok_or(Unavailable::BreakerOpen)?),
            None => None,
        };
        if rate.as_ref().is_some_and(|rate| !rate.admit(clock.now())) {
            return Err(Unavailable::RateLimited);
        }
        Ok(Permit { pass, _slot: slot })
    }
}

impl fmt::Debug for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limits").finish_non_exhaustive()
    }
}

/// Leave to run one load.
pub(crate) struct Permit<'a> {
    // First, so that the breaker has heard before the next call gets the slot.
    pass: Option<Pass<'a>>,
    _slot: Option<Slot<'a>>,
}

impl Permit<'_> {
    pub fn finish(&mut self, succeeded: bool) {
        if let Some(pass) = &mut self.pass {
            pass.succeeded = Some(succeeded);
        }
    }
}

impl Drop for Permit<'_> {
    /// A panic is a failure. A cancelled load says nothing about the database.
    fn drop(&mut self) {
        if let (Some(pass), true) = (&mut self.pass, thread::panicking()) {
            pass.succeeded.get_or_insert(false);
        }
    }
}
