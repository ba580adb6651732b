//! All that one value depends on.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Seq, Tracker};
use crate::pattern::{Patterns, simplify};
use crate::time::{NEVER, Nanos};

/// With more patterns than this in one `Cache`, a value depends on whole methods and tables.
const MAX_PATTERNS: usize = 512;
/// Each level of a recursion repeats the patterns of those below it, so a deep one gets fewer.
const DEEP: u8 = 8;
const MAX_PATTERNS_IF_DEEP: usize = 64;

/// Each level would take its tenth off an inherited life, and leave none to a deep recursion.
const LEVELS_WITH_JITTER: u8 = 4;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Quality {
    /// Its patterns cover all that it was built from.
    #[default]
    Sound,
    /// Part of it is old, or stands in for a failure. It is not stored, and is good only for callers
    /// that came before the next write ended.
    Unsure,
    /// Part of it may not be committed, so it is good only for its own caller.
    Private,
}

#[derive(Clone, Default)]
pub(crate) struct Basis {
    /// One for each `Cache` that it has used.
    pub parts: SmallVec<[Part; 1]>,
    pub quality: Quality,
    /// How many levels of cached calls it was built on.
    pub depth: u8,
    /// One of the calls right inside it has a tenant, or another key part that nobody passed.
    pub has_scoped_call: bool,
}

#[derive(Clone)]
pub(crate) struct Part {
    pub tracker: Arc<Tracker>,
    /// A write after this one may have changed what was read.
    pub since: Seq,
    pub patterns: Patterns,
    /// On that tracker's clock.
    pub deadlines: Deadlines,
}

#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    /// Earlier than the other only for a value that is due for a refresh by then.
    pub fresh_until: Nanos,
    pub expires_at: Nanos,
}

impl Deadlines {
    pub fn at(end: Nanos) -> Self {
        Self { fresh_until: end, expires_at: end }
    }

    pub fn min(self, other: Self) -> Self {
        Self {
            fresh_until: self.fresh_until.min(other.fresh_until),
            expires_at: self.expires_at.min(other.expires_at),
        }
    }
}

impl Basis {
    pub fn of_quality(quality: Quality) -> Self {
        Self { quality, ..Self::default() }
    }

    /// The part for a `Cache`, which has been read from `since` on.
    #[inline]
    pub fn part(&mut self, tracker: &Arc<Tracker>, since: Seq) -> &mut Part {
        let known = self.parts.iter().position(|part| Arc::ptr_eq(&part.tracker, tracker));
        let position = known.unwrap_or_else(|| {
            let tracker = Arc::clone(tracker);
            self.parts.push(Part {
                tracker,
                since,
                patterns: Patterns::new(),
                deadlines: Deadlines::at(NEVER),
            });
            self.parts.len() - 1
        });
        let part = &mut self.parts[position];
        part.since = part.since.min(since);
        part
    }

    /// Says for how long the value itself is fresh.
    pub fn lasting_until(mut self, tracker: &Arc<Tracker>, end: Nanos) -> Self {
        let part = self.part(tracker, Seq::MAX);
        part.deadlines = part.deadlines.min(Deadlines::at(end));
        self
    }

    /// Adds what a nested call's value depends on.
    pub fn build_on(&mut self, inner: &Self) {
        self.quality = self.quality.max(inner.quality);
        self.depth = self.depth.max(inner.depth.saturating_add(1));
        for Part { tracker, since, patterns, deadlines } in &inner.parts {
            let part = self.part(tracker, *since);
            part.deadlines = part.deadlines.min(*deadlines);
            patterns.iter().for_each(|pattern| pattern.copy_to(&mut part.patterns));
            if part.patterns.len() > 2 * MAX_PATTERNS {
                simplify(&mut part.patterns, MAX_PATTERNS);
            }
        }
    }

    /// Shortens the lists for `entries` that are each to keep a copy, as those of a batch do.
    pub fn simplify(&mut self, entries: usize) {
        let most = if self.depth > DEEP { MAX_PATTERNS_IF_DEEP } else { MAX_PATTERNS };
        let limit = (most * 128 / entries.max(1)).clamp(16, most);
        self.parts.iter_mut().for_each(|part| simplify(&mut part.patterns, limit));
    }

    /// The caps that it puts on a life which starts `now`, on the clock of `tracker`. They come up to a
    /// tenth early, or all the pages that are built on one setting would expire at once.
    pub fn inherited(&self, tracker: &Arc<Tracker>, now: Nanos) -> Deadlines {
        let early = if self.depth <= LEVELS_WITH_JITTER { fastrand::f64() / 10.0 } else { 0.0 };
        let of_part = |part: &Part| {
            let is_own = Arc::ptr_eq(&part.tracker, tracker);
            let there = if is_own { now } else { part.tracker.clock.precise_now() };
            let here = |deadline: Nanos| match deadline.saturating_sub(there) {
                _ if deadline == NEVER => NEVER,
                left => now.saturating_add(left - (left as f64 * early) as Nanos),
            };
            Deadlines {
                fresh_until: here(part.deadlines.fresh_until),
                expires_at: here(part.deadlines.expires_at),
            }
        };
        let latest = if self.quality == Quality::Sound { NEVER } else { 0 };
        self.parts.iter().map(of_part).fold(Deadlines::at(latest), Deadlines::min)
    }

    /// Whether a write that has finished is already certain to keep it from being stored.
    pub fn is_overtaken(&self) -> bool {
        self.parts.iter().any(|part| part.tracker.has_overtaken(&part.patterns, part.since))
    }
}
