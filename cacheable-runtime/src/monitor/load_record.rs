//! What is recorded of one load: its counts and time, and with the features, a sample and a span.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::Counter;
use crate::method::Core;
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

/// Records a load when dropped, so that a panic or a cancellation is recorded too.
pub(crate) struct LoadRecord<'a> {
    core: &'a Core,
    /// A run of quick loads is timed by the coarse clock, which is right on average.
    precise: bool,
    started: Nanos,
    ending: Option<Ending>,
    #[cfg(feature = "tracing")]
    span: Option<Box<tracing::Span>>,
}

impl<'a> LoadRecord<'a> {
    #[inline(always)]
    #[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
    pub fn start(core: &'a Core, background: bool) -> Self {
        core.count(Counter::Loads);
        let precise = core.loads_are_slow.load(Relaxed);
        Self {
            core,
            precise,
            started: read_clock(core, precise),
            ending: None,
            #[cfg(feature = "tracing")]
            span: span(core, background),
        }
    }

    #[inline]
    pub fn enter_span(&self) -> impl Sized {
        #[cfg(feature = "tracing")]
        self.span.as_deref().map(tracing::Span::enter)
    }

    #[inline]
    pub fn end(&mut self, ending: Ending) {
        self.ending = Some(ending);
    }
}

/// Boxed, so that a span that nobody listens to is one word to move around.
#[cfg(feature = "tracing")]
#[inline]
fn span(core: &Core, background: bool) -> Option<Box<tracing::Span>> {
    let span = tracing::info_span!(
        target: "cacheable",
        "cacheable.load",
        method = core.name.as_str(),
        background,
        outcome = tracing::field::Empty,
    );
    (!span.is_none()).then(|| Box::new(span))
}

#[inline]
fn read_clock(core: &Core, precise: bool) -> Nanos {
    match precise {
        true => core.context.clock.precise_now(),
        false => core.context.clock.now(),
    }
}

impl Drop for LoadRecord<'_> {
    #[inline]
    fn drop(&mut self) {
        let elapsed = read_clock(self.core, self.precise).saturating_sub(self.started);
        self.core.add(Counter::LoadNanos, elapsed);
        if (elapsed >= SLOW_LOAD) != self.precise {
            self.core.loads_are_slow.store(!self.precise, Relaxed);
        }
        let ending = self.ending.unwrap_or_else(|| match thread::panicking() {
            true => Ending::Panicked,
            false => Ending::Cancelled,
        });
        if matches!(ending, Ending::Failed | Ending::Panicked) {
            self.core.count(Counter::LoadErrors);
        }
        #[cfg(feature = "metrics")]
        self.core.exporter.record_load(elapsed);
        #[cfg(feature = "tracing")]
        if let Some(span) = &self.span {
            span.record(
                "outcome",
                match ending {
                    Ending::Answered => "ok",
                    Ending::Failed => "error",
                    Ending::TimedOut => "timeout",
                    Ending::Panicked => "panic",
                    Ending::Cancelled => "cancelled",
                },
            );
        }
    }
}
