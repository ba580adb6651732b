//! What is *given* to a method that makes cached calls: a `put`, a preload, or a guard's "no".
//!
//! No body runs for those, so nothing records the calls that they stand on, and they have to go with
//! any write. That would be a waste for most methods, which make no such call. One is known to make
//! some once a load has, or once its `Cache` has a method of a name that its body calls.

use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{AnyMethod, Core};
use crate::dependency::{Basis, Seq, scope};
use crate::guard::Moment;
use crate::pattern::Pattern;
use crate::time::{NEVER, Nanos};

const NESTS: u8 = 1;
/// Its body calls such a name on a field or a path, which may be the database. A load settles that.
const MAY_NEST: u8 = 1 << 1;
const USES_OTHER_CACHE: u8 = 1 << 2;
/// What loads have shown. Many bodies make their cached calls only once they have a row.
const HAS_FLAT_VALUE: u8 = 1 << 3;
const HAS_FLAT_NULL: u8 = 1 << 4;
const HAS_NESTED_NULL: u8 = 1 << 5;
const IS_LISTED: u8 = 1 << 6;
/// It may hold given entries that do not depend on every write.
const HAS_UNCOVERED: u8 = 1 << 7;

fn nests(known: u8) -> bool {
    known & NESTS != 0 || known & (MAY_NEST | HAS_FLAT_VALUE | HAS_FLAT_NULL) == MAY_NEST
}

/// What is known of the cached calls that one method's body makes.
pub(super) struct Callees {
    /// The function's name, and then those that its body calls, with a `.` if on a field or a path.
    names: &'static str,
    /// Whether it says that it queries some table itself.
    has_queries: bool,
    known: AtomicU8,
}

/// The methods of one `Cache` that have been given something.
#[derive(Default)]
pub(crate) struct Recipients {
    methods: Mutex<Vec<Weak<dyn AnyMethod>>>,
    /// Whether some entry depends on every call.
    need_every_write: AtomicBool,
}

/// What a given value is taken to be built on.
pub(super) struct Assumed(pub Option<Basis>);

impl Callees {
    pub fn new(names: &'static str, has_queries: bool) -> Self {
        Self { names, has_queries, known: AtomicU8::new(0) }
    }

    /// What follows if its `Cache` has the function with these `names`. A call of its own name is
    /// most likely the database's.
    fn facts_from(&self, names: &str) -> u8 {
        let (mut own, other) = (self.names.split(' '), names.split(' ').next());
        let fact = |called: &str| match called.strip_prefix('.') {
            Some(called) => (Some(called) == other).then_some(MAY_NEST),
            None => (Some(called) == other).then_some(NESTS),
        };
        if own.next() == other { 0 } else { own.filter_map(fact).fold(0, |all, it| all | it) }
    }

    #[inline]
    fn known(&self) -> u8 {
        self.known.load(SeqCst)
    }

    /// Returns what was known before.
    #[inline]
    fn add(&self, facts: u8) -> u8 {
        let known = self.known();
        if known & facts == facts { known } else { self.known.fetch_or(facts, SeqCst) }
    }
}

impl Recipients {
    fn all(&self) -> Vec<Arc<dyn AnyMethod>> {
        self.methods.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Takes in that the `Cache` has a function with these `names`. It may run users' `Drop`.
    pub fn meet(&self, names: &str) {
        for method in self.all() {
            method.core().learn(method.core().callees.facts_from(names));
        }
    }

    #[inline]
    pub(super) fn need_every_write(&self) -> bool {
        self.need_every_write.load(SeqCst)
    }
}

impl Core {
    /// Call it before the method is given anything.
    pub(super) fn enlist(&self) {
        if self.callees.known() & IS_LISTED != 0 {
            return;
        }
        let mut listed = self.context.recipients.methods.lock();
        let all = self.context.sweeper.methods();
        let facts = all.iter().map(|other| self.callees.facts_from(other.core().callees.names));
        if self.callees.add(facts.fold(IS_LISTED, |all, it| all | it)) & IS_LISTED == 0 {
            listed.extend(all.iter().find(|it| ptr::eq(it.core(), self)).map(Arc::downgrade));
        }
    }

    /// Call it before an entry is given, and for a preload before its query too.
    pub(super) fn assume_calls(&self) -> Assumed {
        self.enlist();
        if !nests(self.callees.known()) && !nests(self.callees.add(HAS_UNCOVERED)) {
            return Assumed(None);
        }
        self.context.recipients.need_every_write.store(true, SeqCst);
        let mut basis = Basis::default();
        basis.part(&self.context.tracker, Seq::MAX).patterns = Pattern::everything().into();
        Assumed(Some(basis))
    }

    /// The cap on a given entry. Read it under the shard's lock.
    pub(super) fn cap_for(&self, assumed: &Assumed) -> Nanos {
        let known = self.callees.known();
        if known & USES_OTHER_CACHE == 0 && (assumed.0.is_some() || !nests(known)) {
            NEVER
        } else {
            0
        }
    }

    pub(super) fn may_have_uncovered(&self) -> bool {
        self.callees.known() & HAS_UNCOVERED != 0
    }

    /// Takes in what the cached calls of a load depend on.
    pub(super) fn note_nested(&self, inner: &Basis) {
        let is_own = inner.parts.iter().all(|it| Arc::ptr_eq(&it.tracker, &self.context.tracker));
        self.learn(if is_own { NESTS } else { NESTS | USES_OTHER_CACHE });
    }

    #[inline]
    pub(super) fn note_load(&self, is_null: bool, is_nested: bool) {
        self.callees.add(match (is_null, is_nested) {
            (false, false) => HAS_FLAT_VALUE,
            (true, false) => HAS_FLAT_NULL,
            (true, true) => HAS_NESTED_NULL,
            (false, true) => 0,
        });
    }

    /// Drops what was given on a weaker assumption.
    fn learn(&self, facts: u8) {
        let (before, recipients) = (self.callees.add(facts), &self.context.recipients);
        let known = before | facts;
        if known & IS_LISTED == 0 || !nests(known) {
            return;
        }
        let is_other_cache_news = !before & facts & USES_OTHER_CACHE != 0;
        let has_entries =
            known & HAS_UNCOVERED != 0 || is_other_cache_news && recipients.need_every_write();
        if has_entries {
            let this = recipients.all().into_iter().find(|it| ptr::eq(it.core(), self));
            this.inspect(|method| method.drop_entries());
        }
        if (has_entries || !nests(before)) && self.has_dependents.load(SeqCst) {
            drop(self.context.tracker.write(&[self.calls.given()], None, self.meter.clock.now()));
        }
        if has_entries {
            self.callees.known.fetch_and(!HAS_UNCOVERED, SeqCst);
        }
    }

    /// Whether no write to an inner call can have added a row that a guard's scan has missed.
    #[inline]
    pub(super) fn can_trust_absence(&self, scan: Moment) -> bool {
        let known = self.callees.known();
        !nests(known)
            || self.callees.has_queries
                && known & (HAS_FLAT_NULL | HAS_NESTED_NULL) == HAS_FLAT_NULL
            || known & USES_OTHER_CACHE == 0
                && !scan.is_adopted
                && self.context.tracker.had_settled_by(scan.time)
                && !scope::is_active()
    }
}
