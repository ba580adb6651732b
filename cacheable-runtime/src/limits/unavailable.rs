use std::{error, fmt};

use crate::stats::{Counter, Meter};

/// Why a call got no answer from its body. It says nothing about whether the row exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unavailable {
    /// The most loads that `Limits` allow were running, and the queue was full or too slow.
    Overloaded,
    /// `Limits` allow no more loads this second.
    RateLimited,
    /// The circuit breaker is open.
    BreakerOpen,
    /// The caller is on the deny list.
    Denied,
    /// The load took longer than `timeout`.
    TimedOut,
    /// `defer` left the load to the background.
    Deferred,
}

impl Unavailable {
    pub(crate) fn counted(self, meter: &Meter) -> Self {
        meter.count(match self {
            Self::Overloaded => Counter::OverloadRefusals,
            Self::RateLimited => Counter::RateRefusals,
            Self::BreakerOpen => Counter::BreakerRefusals,
            Self::Denied => Counter::DenyRefusals,
            Self::TimedOut => Counter::Timeouts,
            Self::Deferred => Counter::Deferred,
        });
        self
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Overloaded => "too many loads are running and queued",
            Self::RateLimited => "the limit on loads per second was reached",
            Self::BreakerOpen => "the circuit breaker is open after repeated failures",
            Self::Denied => "the caller is on the deny list",
            Self::TimedOut => "the load timed out",
            Self::Deferred => "the value is being loaded in the background",
        })
    }
}

impl error::Error for Unavailable {}
