//! Lookups from inside a cached body, which make its entry depend on what they find.

use std::sync::atomic::Ordering::Relaxed;

use super::{Core, Method, Scoping};
use crate::dependency::{Basis, Trace};
use crate::pattern::{ANY_TABLE, Pattern};
use crate::shard::Freshness;
use crate::table::Pinned;
use crate::tier::Local;
use crate::types::{Key, View};

impl Core {
    /// The start of what a nested call depends on.
    pub(super) fn basis_of_call(&self, call: Pattern) -> Basis {
        // The shard's lock orders this. A write that takes it later sees the flag, and one that took
        // it earlier has removed the entry.
        if !self.has_dependents.load(Relaxed) {
            self.has_dependents.store(true, Relaxed);
        }
        let (mut basis, tracker) = (Basis::default(), &self.context.tracker);
        basis.part(tracker, tracker.since()).patterns.push(call);
        basis
    }

    /// What each of a load's `entries` gets from the cached calls that its body made.
    #[inline(never)]
    pub(super) fn finish_trace(&self, trace: &Trace, entries: usize) -> Box<Basis> {
        let inner = trace.finish(entries);
        self.note_nested(&inner);
        inner
    }
}

impl<B: Key, K: Key> Method<B, K> {
    /// Finds the key's entry. The `trace` gets the call, and the entry too if `is_used` says so.
    #[inline(never)]
    pub(super) fn find_traced(
        &self,
        (hash, key): (u64, View<'_, B, K>),
        trace: &Trace,
        is_used: fn(Freshness) -> bool,
    ) -> Option<(Pinned<'_>, Freshness)> {
        let (core, reader) = (&self.core, self.shards.table.reader());
        let (mut basis, now) = (core.basis_of_call(self.call(key)), core.meter.clock.precise_now());
        let found = self.shards.lock(hash, |shard| {
            let pinned = reader.find(hash, move |stored| <(B, K)>::matches(key, stored))?;
            let id = pinned.entry().id();
            let freshness = shard.store.freshness(id, now);
            if is_used(freshness) {
                let says_nothing = !shard.store.read_links(id, &mut basis) && !core.has_reads;
                let own = &mut basis.parts[0];
                if says_nothing {
                    own.patterns.push(Pattern::of(ANY_TABLE));
                }
                if core.may_have_uncovered() {
                    own.patterns.push(core.calls.given());
                }
                own.deadlines = shard.store.deadlines(id);
            }
            Some((pinned, freshness))
        });
        trace.build_on(&basis);
        if core.scoping == Scoping::Inferred {
            trace.note_scoped_call();
        }
        found
    }
}
