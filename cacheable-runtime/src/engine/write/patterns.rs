//! A write that names no key.

use std::sync::Arc;

use super::Target;
use crate::dependency::{Tracker, Unfinished};
use crate::engine::Context;
use crate::engine::audit::Intent;
use crate::engine::options::DEFAULT_LOCK_TIMEOUT;
use crate::pattern::{Pattern, Patterns};
#[cfg(feature = "redis")]
use crate::redis::Namespace;
use crate::shard::step::{Certainty, Write};
use crate::tier::{Announcement, Receipt};
use crate::time::Nanos;

pub(crate) struct PatternWrite {
    pub patterns: Patterns,
    pub doubt_lasts: Nanos,
    pub intent: Option<Intent>,
    /// `None` for a disabled cache.
    pub tracker: Option<Arc<Tracker>>,
    #[cfg(feature = "redis")]
    pub namespace: Option<Arc<Namespace>>,
}

impl PatternWrite {
    pub fn new(context: &Context, patterns: Patterns) -> Self {
        Self {
            intent: context.intend(|| patterns.clone()),
            patterns,
            doubt_lasts: DEFAULT_LOCK_TIMEOUT,
            tracker: (!context.disabled).then(|| Arc::clone(&context.tracker)),
            #[cfg(feature = "redis")]
            namespace: context.namespace.clone(),
        }
    }

    /// For one that was made before its patterns were known.
    pub fn with(self, patterns: Patterns) -> Self {
        self.intent.as_ref().inspect(|intent| intent.set(patterns.clone()));
        Self { patterns, ..self }
    }
}

impl Context {
    /// What a `PatternWrite` does as a step of its own, without its allocations.
    pub fn write(&self, patterns: &[Pattern]) -> Receipt {
        let mut announcement = Announcement::default();
        self.announce(patterns, 0, &mut announcement);
        let now = self.clock.now();
        if !self.disabled && !patterns.is_empty() {
            drop(self.tracker.write(patterns, None, now));
        }
        let receipt = announcement.send();
        self.sweeper.help(now);
        receipt
    }
}

impl Target for PatternWrite {
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    fn announce(&self, certainty: Certainty, announcement: &mut Announcement) {
        #[cfg(feature = "redis")]
        if let Some(namespace) = &self.namespace {
            let hold = certainty.doubt(self.doubt_lasts).unwrap_or(0);
            namespace.announce(&self.patterns, hold, announcement);
        }
    }
}

impl Write for PatternWrite {
    fn parts(&self) -> usize {
        (!self.patterns.is_empty()).into()
    }

    fn begin(&self, _: usize, certainty: Certainty) -> Option<Unfinished<'_>> {
        let tracker = self.tracker.as_ref()?;
        Some(tracker.write(&self.patterns, certainty.doubt(self.doubt_lasts), tracker.clock.now()))
    }

    fn end(&self, _: usize) {}

    fn clean_up(&self, _: usize) {}
}
