//! Protects one database from the loads of all the methods over it.

mod breaker;
mod builder;
mod deny_list;
mod permit;
mod rate;
mod unavailable;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use breaker::Breaker;
pub use builder::LimitsBuilder;
use deny_list::DenyList;
pub(crate) use permit::{HeldPermits, Permit, PermitSource};
use rate::Rate;
pub use unavailable::Unavailable;

use crate::time::{Clock, Nanos, nanos};
use crate::wait::Semaphore;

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
    slots: Option<Arc<Semaphore>>,
    max_queued: usize,
    max_wait: Nanos,
    rate: Option<Rate>,
    breaker: Option<Arc<Breaker>>,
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

    /// Whether the two are clones of each other.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limits").finish_non_exhaustive()
    }
}
