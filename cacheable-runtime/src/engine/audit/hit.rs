//! One hit under audit: choosing it, comparing it, and dropping its entry.

use std::num::NonZeroU64;
use std::sync::OnceLock;

use crate::dependency::{Basis, Trace, scope};
use crate::engine::{AnyKey, Core, Method};
use crate::shard::Freshness;
use crate::stats::Counter;
use crate::table::Pinned;
use crate::time::Nanos;
use crate::types::{AnyItem, AnyValue, Key, ValueRef, View};

/// Whether two of a method's items are equal.
pub type Compare = fn(&dyn AnyItem, &dyn AnyItem) -> bool;

/// What the cache would have answered.
pub(in crate::engine) struct Hit {
    pub value: AnyValue,
    /// The counter for this kind of answer.
    pub kind: Counter,
    /// A write that reaches this would have dropped the entry.
    pub(super) basis: Basis,
    pub(super) found_at: Nanos,
}

impl Core {
    /// Whether to audit a hit.
    #[inline]
    pub(in crate::engine) fn samples(&self) -> bool {
        self.context
            .auditor
            .as_ref()
            .is_some_and(|auditor| auditor.samples() && super::Budget::take())
    }

    /// The same for a hit on an entry, which counts as used either way.
    pub(in crate::engine) fn samples_entry(&self, pinned: &Pinned<'_>) -> bool {
        let is_sampled = self.samples();
        if is_sampled {
            pinned.entry().touch();
        }
        is_sampled
    }

    /// `None` if there is no telling.
    fn are_equal(&self, cached: ValueRef<'_>, loaded: ValueRef<'_>) -> Option<bool> {
        match (cached, loaded) {
            // A value with a NaN differs even from itself.
            (Some(cached), Some(loaded)) => match self.compare? {
                equal if equal(cached, loaded) => Some(true),
                equal => equal(cached, cached).then_some(false),
            },
            _ => Some(cached.is_none() && loaded.is_none()),
        }
    }
}

impl<B: Key, K: Key> Method<B, K> {
    /// Looks again at an entry that seemed expired. Returns it if it is fresh and not to be audited.
    #[inline]
    pub(in crate::engine) fn find_unsampled(
        &self,
        hash: u64,
        key: View<'_, B, K>,
    ) -> Option<Pinned<'_>> {
        self.core.context.auditor.as_ref()?;
        let (pinned, freshness) = self.find_with_freshness(hash, key)?;
        (freshness == Freshness::Fresh && !self.core.samples_entry(&pinned)).then_some(pinned)
    }
}

impl dyn AnyKey + '_ {
    /// The key's fresh value, or a guard's null.
    pub(in crate::engine) fn answer_at_hand(&self) -> Option<(AnyValue, Counter)> {
        match self.copy() {
            Some((None, Freshness::Fresh)) => Some((None, Counter::NullHits)),
            Some((value, Freshness::Fresh)) => Some((value, Counter::Hits)),
            _ => self.is_ruled_out().then_some((None, Counter::GuardRejections)),
        }
    }
}

impl Hit {
    /// Looks the key up as the body of `load` would, since that records what the answer depends on.
    pub fn find(key: &dyn AnyKey, load: NonZeroU64, parent: Option<&Trace>) -> Option<Self> {
        let (trace, found_at) = (OnceLock::new(), key.core().meter.clock.now());
        let (value, kind) = {
            let _traced = scope::enter_body(load, &trace);
            key.answer_at_hand()?
        };
        let basis = *trace.get()?.finish(1);
        if let Some(parent) = parent {
            parent.build_on(&basis);
            if basis.has_scoped_call {
                parent.note_scoped_call();
            }
        }
        Some(Self { value, kind, basis, found_at })
    }

    /// `loaded` is `None` if a batch's body left the key's value uncertain.
    pub fn check(self, key: &dyn AnyKey, loaded: Option<ValueRef<'_>>) {
        let core = key.core();
        core.meter.count(Counter::Audits);
        match loaded.and_then(|loaded| core.are_equal(self.value.as_deref(), loaded)) {
            Some(true) => {}
            None => core.meter.count(Counter::AuditUnchecked),
            Some(false) => {
                core.meter.count(Counter::AuditDifferences);
                // While writes fail to arrive, their absence proves nothing.
                let auditor = core.context.auditor.as_ref().filter(|_| !core.context.is_cut_off());
                auditor.inspect(|auditor| auditor.suspect(key, &self));
                key.correct();
            }
        }
    }
}
