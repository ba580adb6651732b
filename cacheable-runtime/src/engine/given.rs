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
use crate::dependency::{Basis, Lull, Seq, scope};
use crate::pattern::Pattern;
use crate::shard::step::{self, Certainty, Write};
use crate::time::{NEVER, Nanos};

const NESTS: u8 = 1;
const USES_OTHER_CACHE: u8 = 2;
/// What the loads of nulls have shown. Many bodies make their cached calls only once they have a row.
const HAS_FLAT_NULL: u8 = 4;
const HAS_NESTED_NULL: u8 = 8;
const IS_LISTED: u8 = 16;
/// It may hold entries that were given before it was known to nest.
const HAS_UNCOVERED: u8 = 32;

/// What is known of the cached calls that one method's body makes.
pub(super) struct Callees {
    /// The function's name, and then those that its body calls, between spaces.
    names: &'static str,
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
pub(super) struct Assumed {
    pub basis: Option<Basis>,
    known: u8,
}

impl Callees {
    pub fn new(names: &'static str) -> Self {
        Self { names, known: AtomicU8::new(0) }
    }

    /// Whether its body calls the function that has these `names`. A call of its own name is most
    /// likely the database's.
    fn include(&self, names: &str) -> bool {
        let (mut own, other) = (self.names.split(' '), names.split(' ').next());
        own.next() != other && own.any(|called| Some(called) == other)
    }

    #[inline]
    fn add(&self, facts: u8) -> u8 {
        let known = self.known.load(SeqCst);
        if known & facts == facts { known } else { self.known.fetch_or(facts, SeqCst) }
    }
}

impl Recipients {
    fn all(&self) -> Vec<Arc<dyn AnyMethod>> {
        self.methods.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Takes in that the `Cache` has a function with these `names`. It may run users' `Drop`.
    pub fn meet(&self, names: &str) {
        let callers = self.all().into_iter().filter(|it| it.core().callees.include(names));
        callers.for_each(|caller| caller.core().learn(NESTS));
    }

    #[inline]
    pub(super) fn need_every_write(&self) -> bool {
        self.need_every_write.load(SeqCst)
    }
}

impl Core {
    /// Call it before the method is given anything.
    pub(super) fn enlist(&self) {
        if self.callees.known.load(SeqCst) & IS_LISTED != 0 {
            return;
        }
        let mut listed = self.context.recipients.methods.lock();
        let all = self.context.sweeper.methods();
        let nests = all.iter().any(|other| self.callees.include(other.core().callees.names));
        if self.callees.add(IS_LISTED | if nests { NESTS } else { 0 }) & IS_LISTED == 0 {
            listed.extend(all.iter().find(|it| ptr::eq(it.core(), self)).map(Arc::downgrade));
        }
    }

    /// Call it before an entry is given, and for a preload before its query too.
    pub(super) fn assume_calls(&self) -> Assumed {
        self.enlist();
        let mut known = self.callees.known.load(SeqCst);
        if known & NESTS == 0 {
            known = self.callees.add(HAS_UNCOVERED);
        }
        let basis = (known & NESTS != 0).then(|| {
            self.context.recipients.need_every_write.store(true, SeqCst);
            let mut basis = Basis::default();
            basis.part(&self.context.tracker, Seq::MAX).patterns = Pattern::everything().into();
            basis
        });
        Assumed { basis, known }
    }

    /// The cap on a given entry. Read it under the shard's lock.
    pub(super) fn cap_for(&self, assumed: &Assumed) -> Nanos {
        let known = self.callees.known.load(SeqCst);
        let holds = known & USES_OTHER_CACHE == 0 && known & NESTS == assumed.known & NESTS;
        if holds { NEVER } else { 0 }
    }

    /// Takes in what the cached calls of a load depend on.
    pub(super) fn note_nested(&self, inner: &Basis) {
        let is_own = inner.parts.iter().all(|it| Arc::ptr_eq(&it.tracker, &self.context.tracker));
        self.learn(if is_own { NESTS } else { NESTS | USES_OTHER_CACHE });
    }

    #[inline]
    pub(super) fn note_null(&self, is_nested: bool) {
        self.callees.add(if is_nested { HAS_NESTED_NULL } else { HAS_FLAT_NULL });
    }

    /// Drops the entries that were given on a weaker assumption.
    fn learn(&self, facts: u8) {
        let known = self.callees.add(facts);
        let is_news = known & IS_LISTED != 0 && !known & facts & USES_OTHER_CACHE != 0;
        if known & HAS_UNCOVERED != 0 || is_news && self.context.recipients.need_every_write() {
            let this =
                self.context.recipients.all().into_iter().find(|it| ptr::eq(it.core(), self));
            let clearing = this.map(|method| method.clearing(0));
            step::run(clearing.iter().map(|it| &**it as &dyn Write), Certainty::Finished);
            self.callees.known.fetch_and(!HAS_UNCOVERED, SeqCst);
        }
    }

    /// Whether no write to an inner call can have added a row since a guard's scan began.
    #[inline]
    pub(super) fn can_trust_absence(&self, scanned_in: Lull) -> bool {
        let known = self.callees.known.load(SeqCst);
        known & NESTS == 0
            || known & (HAS_FLAT_NULL | HAS_NESTED_NULL) == HAS_FLAT_NULL
            || known & USES_OTHER_CACHE == 0
                && self.context.tracker.lulls.lasts(scanned_in)
                && !scope::is_active()
    }
}
