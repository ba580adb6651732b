//! The targets of one `#[cache_evict]` call, which are gathered before its body and written after it,
//! however it ends.

use std::mem;

use super::probe::{Otherwise, Probe};
use crate::cache::Cache;
use crate::engine::write::{PatternWrite, Targets, as_one_step};
use crate::handle::Handle;
use crate::pattern::{Pattern, Patterns};
use crate::shard::step::Certainty;
use crate::tier::Receipt;
use crate::types::{Key, Value};

#[derive(Default)]
pub struct Invalidation {
    pub known: Writes,
    /// What stands in for the targets that need the body's result, until that is there.
    pub unknown: Writes,
    /// Where patterns go. It has none yet.
    rows: Option<PatternWrite>,
}

#[derive(Default)]
pub struct Writes {
    calls: Targets,
    patterns: Patterns,
}

impl Writes {
    pub fn key<K: Key, V: Value>(&mut self, handle: &Handle<K, V>, key: K::Arg<'_>) {
        self.calls.push(handle.one_key(key));
    }

    pub fn all<K: Key, V: Value>(&mut self, handle: &Handle<K, V>) {
        self.calls.push(handle.every_key());
    }

    #[inline]
    pub fn push(&mut self, pattern: Pattern) {
        self.patterns.push(pattern);
    }
}

impl Invalidation {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn on(cache: &Cache) -> Self {
        let mut invalidation = Self::new();
        invalidation.rows = Some(PatternWrite::new(cache.context(), Patterns::new()));
        invalidation
    }

    /// The result has turned every target into a known one.
    pub fn learnt(&mut self) {
        self.unknown = Writes::default();
    }

    /// The body has returned.
    pub fn finish(mut self) -> Receipt {
        self.write(Certainty::Finished)
    }

    fn write(&mut self, certainty: Certainty) -> Receipt {
        let (Writes { mut calls, mut patterns }, unknown) =
            (mem::take(&mut self.known), mem::take(&mut self.unknown));
        calls.extend(unknown.calls);
        patterns.extend(unknown.patterns);
        calls.extend(self.rows.take().map(|rows| Box::new(rows.with(patterns)) as _));
        as_one_step(calls, certainty)
    }
}

impl Drop for Invalidation {
    fn drop(&mut self) {
        self.write(Certainty::InDoubt);
    }
}

/// What a `for` target goes through, if that is an argument which the body still needs.
impl<T: Clone> Probe<T> {
    pub fn items(&self, argument: &T) -> T {
        argument.clone()
    }
}

impl<T> Otherwise<T> {
    pub fn items<'a>(&self, argument: &'a T) -> &'a T {
        argument
    }
}
