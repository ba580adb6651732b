//! What is recorded of one load: its counts and time, and with the features, a sample and a span.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::{Counter, Meter};
use crate::time::Nanos;

/// Below this, reading the precise clock twice would be a large part of a miss.
const SLOW_LOAD: Nanos = 2_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Answered,
    Failed,
    TimedOut,
    Panicked,
    Cancelled,
}

/// Dropped between its `start` and its `end`, a load counts as cancelled or panicked.
pub(crate) struct LoadRecord<'a> {
    meter: &'a Meter,
    /// Whether the precise clock times it. The coarse one gives a quick load no time or a whole tick,
    /// which adds up to the right total.
    precise: bool,
    started: Nanos,
    is_running: bool,
    #[cfg(feature = "tracing")]
    span: Option<Box<tracing::Span>>,
}

impl<'a> LoadRecord<'a> {
    #[inline(always)]
    pub fn new(meter: &'a Meter, now: Nanos) -> Self {
        Self {
            meter,
            precise: false,
            started: now,
            is_running: false,
            #[cfg(feature = "tracing")]
            span: None,
        }
    }

    #[inline(always)]
    #[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
    pub fn start(&mut self, background: bool) {
        self.meter.count(Counter::Loads);
        self.is_running = true;
        if self.meter.loads_are_slow.load(Relaxed) {
            (self.precise, self.started) = (true, self.meter.clock.precise_now());
        }
        #[cfg(feature = "tracing")]
        if let span @ Some(_) = span(self.meter, background) {
            self.span = span;
        }
    }

    #[inline]
    pub fn enter_span(&self) -> impl Sized {
        #[cfg(feature = "tracing")]
        self.span.as_deref().map(tracing::Span::enter)
    }

    /// Returns the time.
    #[inline(always)]
    pub fn end(&mut self, ending: Ending) -> Nanos {
        let meter = self.meter;
        let now = if self.precise { meter.clock.precise_now() } else { meter.clock.now() };
        let elapsed = now.saturating_sub(self.started);
        self.is_running = false;
        if self.precise || elapsed > 0 {
            self.record_time(elapsed, ending);
        }
        if matches!(ending, Ending::Failed | Ending::Panicked) {
            meter.count(Counter::LoadErrors);
        }
        #[cfg(feature = "metrics")]
        meter.exporter.record_load(elapsed);
        #[cfg(feature = "tracing")]
        if let Some(span) = &self.span {
            span.record("outcome", ending.name());
        }
        now
    }

    #[inline(never)]
    fn record_time(&self, elapsed: Nanos, ending: Ending) {
        self.meter.add(Counter::LoadNanos, elapsed);
        if (elapsed >= SLOW_LOAD) != self.precise {
            self.meter.loads_are_slow.store(!self.precise, Relaxed);
        }
        if self.precise && ending == Ending::Answered {
            self.meter.note_load_time(elapsed);
        }
    }

    #[cold]
    fn abandon(&mut self) {
        self.end(if thread::panicking() { Ending::Panicked } else { Ending::Cancelled });
    }
}

impl Drop for LoadRecord<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_running {
            self.abandon();
        }
    }
}

#[cfg(feature = "tracing")]
impl Ending {
    fn name(self) -> &'static str {
        match self {
            Self::Answered => "ok",
            Self::Failed => "error",
            Self::TimedOut => "timeout",
            Self::Panicked => "panic",
            Self::Cancelled => "cancelled",
        }
    }
}

/// Boxed, so that a span that nobody listens to is one word to move around.
#[cfg(feature = "tracing")]
#[inline(always)]
fn span(meter: &Meter, background: bool) -> Option<Box<tracing::Span>> {
    let span = tracing::info_span!(
        target: "cacheable",
        "cacheable.load",
        method = meter.name.as_str(),
        background,
        outcome = tracing::field::Empty,
    );
    (!span.is_none()).then(|| Box::new(span))
}
