//! The ages of an entry: fresh, then due for a refresh, then stale, then gone.

use crate::dependency::Deadlines;
use crate::time::{NEVER, Nanos, SECOND};

/// The pause after a first failure. It doubles with each one that follows.
const FIRST_PAUSE: Nanos = SECOND;
const LONGEST_PAUSE: Nanos = 8 * SECOND;

#[derive(Clone, Copy)]
pub(crate) struct Lifetime {
    pub refresh_at: Nanos,
    pub expires_at: Nanos,
    pub discard_at: Nanos,
}

impl Lifetime {
    #[inline]
    pub fn fresh_until(&self) -> Nanos {
        self.refresh_at.min(self.expires_at)
    }

    pub fn deadlines(&self) -> Deadlines {
        Deadlines { fresh_until: self.fresh_until(), expires_at: self.expires_at }
    }

    /// Makes a value that has `refresh` due when what it was built on is, and returns the cap on its
    /// life. It is not due at once, as each hit would then start a refresh.
    #[inline]
    pub fn inherit(&mut self, inner: Deadlines, now: Nanos) -> Nanos {
        if self.refresh_at == NEVER {
            return inner.fresh_until;
        }
        let soonest = now + ((self.refresh_at - now) / 10).min(FIRST_PAUSE);
        self.refresh_at = self.refresh_at.min(inner.fresh_until.max(soonest));
        inner.expires_at
    }

    /// Ends it by `cap`. The time for which it may then be stale stays as long.
    #[inline]
    pub fn capped(self, cap: Nanos) -> Self {
        let expires_at = self.expires_at.min(cap);
        Self {
            expires_at,
            discard_at: expires_at.saturating_add(self.discard_at - self.expires_at),
            ..self
        }
    }
}

/// What an entry is good for at some moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    Fresh,
    /// Good, but somebody should reload it.
    Due,
    /// Expired, and good only in place of a load that fails.
    Stale,
    /// Stale, and a load has failed.
    Failing,
    /// Stale, and a load has failed so recently that it is too soon for another.
    BackingOff,
    Gone,
}

impl Freshness {
    pub fn is_unexpired(self) -> bool {
        matches!(self, Self::Fresh | Self::Due)
    }
}

/// Kept only for entries that outlive the deadline which hits see: with `refresh`, `stale` or an audit.
pub(crate) struct Aging {
    pub lifetime: Lifetime,
    refresh: Refresh,
    /// Identifies the latest refresh job, so that the end of an earlier one changes nothing.
    refresh_job: u32,
    refresh_failures: u8,
    load_failures: u8,
    retry_at: Nanos,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Refresh {
    Idle,
    Queued,
    Running,
}

fn pause(failures: &mut u8, first: Nanos, longest: Nanos) -> Nanos {
    let pause = first << (*failures).min(32);
    *failures = failures.saturating_add(1);
    pause.min(longest)
}

impl Aging {
    /// `None` if the deadline that hits are `shown` says it all.
    #[inline]
    pub fn of(lifetime: Lifetime, shown: Nanos) -> Option<Self> {
        (shown < lifetime.discard_at).then_some(Self {
            lifetime,
            refresh: Refresh::Idle,
            refresh_job: 0,
            refresh_failures: 0,
            load_failures: 0,
            retry_at: 0,
        })
    }

    pub fn freshness(&self, now: Nanos) -> Freshness {
        match now {
            _ if now < self.lifetime.fresh_until() => Freshness::Fresh,
            _ if now < self.lifetime.expires_at => Freshness::Due,
            _ if now >= self.lifetime.discard_at => Freshness::Gone,
            _ if now < self.retry_at => Freshness::BackingOff,
            _ if self.load_failures > 0 => Freshness::Failing,
            _ => Freshness::Stale,
        }
    }

    /// An entry that awaits its refresh counts as fresh only so that hits stay fast.
    pub fn deadlines(&self) -> Deadlines {
        let deadlines = self.lifetime.deadlines();
        if self.awaits_refresh() { Deadlines { fresh_until: 0, ..deadlines } } else { deadlines }
    }

    fn awaits_refresh(&self) -> bool {
        self.refresh != Refresh::Idle
    }

    pub fn awaits_job(&self, job: u32) -> bool {
        self.awaits_refresh() && self.refresh_job == job
    }

    /// Returns the id for a new refresh job, unless one is queued. The entry counts as fresh for
    /// `patience` more, so that hits stay fast. After that another job may start beside this one.
    pub fn reserve_refresh(&mut self, now: Nanos, patience: Nanos) -> Option<u32> {
        self.lifetime.refresh_at = now.saturating_add(patience);
        (self.refresh != Refresh::Queued).then(|| {
            (self.refresh, self.refresh_job) = (Refresh::Queued, fastrand::u32(..));
            self.refresh_job
        })
    }

    pub fn refresh_started(&mut self) {
        self.refresh = Refresh::Running;
    }

    pub fn refresh_failed(&mut self, now: Nanos, period: Nanos) {
        let (first, longest) = (period.min(FIRST_PAUSE), period.max(LONGEST_PAUSE));
        self.refresh = Refresh::Idle;
        self.lifetime.refresh_at =
            now.saturating_add(pause(&mut self.refresh_failures, first, longest));
    }

    /// A refusal cost the origin nothing, so it earns no longer pause, which would delay recovery.
    pub fn load_failed(&mut self, now: Nanos, reached_origin: bool) {
        if now >= self.lifetime.expires_at.max(self.retry_at) {
            self.load_failures *= u8::from(reached_origin);
            self.retry_at = now + pause(&mut self.load_failures, FIRST_PAUSE, LONGEST_PAUSE);
        }
    }
}
