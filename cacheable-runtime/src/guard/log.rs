//! The writes by pattern that one method's guards have to let through.
//!
//! Such a write has no key to add to a filter. So a guard's "no" is like a null marker that was loaded
//! when its scan began: it holds unless a write has reached the call since.
//!
//! The scan may also miss a commit from just before it. So a write that was still settling counts too,
//! if it names particular keys. A wider one is what a rebuild follows, and must not undo that.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use parking_lot::Mutex;

use crate::dependency::{Doubt, Journal, Stamp, Watcher};
use crate::pattern::{ANY_TABLE, Calls, Mask, Pattern, Patterns, TableId, Term};
use crate::time::{Clock, Nanos};

/// A guard that has had more writes than this since its scan lets every key through.
const WRITES_KEPT: usize = 1 << 19;

/// The writes that can add a row to a method.
#[derive(Clone)]
pub(crate) struct Interest {
    pub calls: Calls,
    /// `None` if the method does not say what it reads.
    pub tables: Option<Vec<TableId>>,
    /// Whether a write to one call can come without a key that fits every guard.
    pub has_keyless_writes: bool,
}

/// The writes that a scan may have missed: those since it began, and those that were settling then.
#[cfg(feature = "redis")]
pub(crate) type Missed = [Vec<Pattern>; 2];

/// The start of a scan.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    writes: u64,
    pub time: Nanos,
    /// The scan itself ran earlier, on another node.
    pub is_adopted: bool,
    /// Whether an earlier write by pattern was settling.
    was_unsure: bool,
}

#[derive(Clone, Copy, Default)]
struct Written {
    number: u64,
    settled_at: Nanos,
    doubt_until: Nanos,
    needed_until: Nanos,
}

impl Written {
    fn is_after(self, scan: Moment) -> bool {
        self.number > scan.writes || self.doubt_until > scan.time
    }
}

impl Stamp for Written {
    fn join(self, other: Self) -> Self {
        Self {
            number: self.number.max(other.number),
            settled_at: self.settled_at.max(other.settled_at),
            doubt_until: self.doubt_until.max(other.doubt_until),
            needed_until: self.needed_until.max(other.needed_until),
        }
    }
}

pub(crate) struct WriteLog {
    interest: Interest,
    clock: Clock,
    journal: Mutex<Journal<Written>>,
    /// The writes of keys that were settling when a scan began, by the method's hash.
    keys: Mutex<HashMap<u64, Written>>,
    /// Of all the writes together, so that most rejections take no lock.
    writes: AtomicU64,
    unsure_until: AtomicU64,
    /// The same, for those that are noted only once a scan has begun.
    settling_until: AtomicU64,
    has_calls: AtomicBool,
    /// When the last of the guards so far will be past its age.
    last_expiry: AtomicU64,
    /// That of the last write to one call.
    key_column: AtomicU32,
}

impl WriteLog {
    pub fn new(interest: Interest, clock: Clock) -> Self {
        let ([writes, unsure_until, settling_until, last_expiry], keys, has_calls) =
            Default::default();
        let journal = Mutex::new(Journal::new(WRITES_KEPT));
        let key_column = AtomicU32::new(u32::MAX);
        Self {
            interest,
            clock,
            journal,
            keys,
            writes,
            unsure_until,
            settling_until,
            has_calls,
            last_expiry,
            key_column,
        }
    }

    pub(super) fn start_scan(&self, life: Nanos, is_adopted: bool) -> Moment {
        let time = self.clock.now();
        let (expiry, mut journal) = (time.saturating_add(life), self.journal.lock());
        self.last_expiry.fetch_max(expiry, SeqCst);
        let may_be_settling = |it: &&mut Written| it.settled_at == 0 || time < it.settled_at;
        for write in journal.newest_first().take_while(may_be_settling) {
            write.needed_until = write.needed_until.max(expiry);
        }
        let writes = self.writes.load(SeqCst);
        Moment { writes, time, is_adopted, was_unsure: time < self.unsure_until.load(SeqCst) }
    }

    #[inline]
    pub fn is_quiet_since(&self, scan: Moment) -> bool {
        self.writes.load(SeqCst) == scan.writes && self.unsure_until.load(SeqCst) <= scan.time
    }

    /// Whether the scan may have missed a row of one of these.
    pub fn reaches(&self, reads: &[Pattern], scan: Moment) -> bool {
        let mut journal = self.journal.lock();
        reads.iter().any(|read| journal.reaching(read).is_after(scan))
    }

    /// Whether any write that the scan may have missed came before it.
    #[inline]
    pub fn was_settling(&self, scan: Moment) -> bool {
        scan.was_unsure || scan.time < self.settling_until.load(SeqCst)
    }

    /// Whether one of those was to this key, or names a value that its reads have and the `others` lack.
    pub(super) fn was_settling_for(
        &self,
        hash: u64,
        reads: &[Pattern],
        others: Option<&Patterns>,
        scan: Moment,
    ) -> bool {
        let of_key = self.keys.lock().get(&hash).copied();
        let mut journal = self.journal.lock();
        let of_read = |(nth, read): (usize, &Pattern)| {
            let particular =
                others.and_then(|it| it.get(nth)).map_or(Mask::MAX, |it| read.differences(it));
            journal.reaching_by(read, |named| named & particular != 0)
        };
        let mut writes = of_key.into_iter().chain(reads.iter().enumerate().map(of_read));
        writes.any(|it| scan.time < it.settled_at)
    }

    /// Whether it has had a write that can reach the pattern of a call.
    #[inline]
    pub fn has_calls(&self) -> bool {
        self.has_calls.load(SeqCst)
    }

    /// Takes the hashes of keys, each with the time at which it will have settled.
    pub fn note_keys(&self, settling: impl Iterator<Item = (u64, Nanos)>) {
        let (mut keys, needed_until) = (self.keys.lock(), self.last_expiry.load(SeqCst));
        // Rebuilds of a guard with a very long `max_age` would gather them without end.
        if keys.len() >= WRITES_KEPT {
            let now = self.clock.now();
            keys.retain(|_, write| now < write.settled_at);
        }
        for (hash, settled_at) in settling {
            self.expect_settling(settled_at);
            keys.insert(hash, Written { settled_at, needed_until, ..Written::default() });
        }
    }

    /// Whether a guard lets every key through, as far as that can be told without a key.
    pub(super) fn has_opened(&self, tenant: Option<u32>, scan: Moment) -> bool {
        let some_key = Term { column: self.key_column.load(SeqCst), value: 0 };
        let mut reads = vec![self.interest.calls.one(tenant, some_key)];
        reads.extend(self.interest.tables.is_none().then(|| Pattern::of(ANY_TABLE)));
        !self.is_quiet_since(scan) && self.reaches(&reads, scan)
    }

    #[cfg(feature = "redis")]
    pub(super) fn since(&self, scan: Moment) -> Missed {
        let mut missed = [Vec::new(), Vec::new()];
        for (pattern, write) in self.journal.lock().iter() {
            if write.is_after(scan) || scan.time < write.settled_at {
                missed[usize::from(!write.is_after(scan))].push(pattern);
            }
        }
        missed
    }

    /// Takes the writes that were settling when another node scanned.
    #[cfg(feature = "redis")]
    pub(super) fn adopt_settling(&self, writes: &[Pattern], scan: Moment) {
        let (mut journal, needed_until) = (self.journal.lock(), self.last_expiry.load(SeqCst));
        let settled_at = scan.time + 1;
        for write in writes {
            self.expect_settling(settled_at);
            journal.push(write.clone(), Written { settled_at, needed_until, ..Written::default() });
        }
    }

    fn expect_settling(&self, until: Nanos) {
        self.unsure_until.fetch_max(until, SeqCst);
        self.settling_until.fetch_max(until, SeqCst);
    }

    pub(super) fn tidy(&self, now: Nanos) {
        self.journal.lock().trim(|write| write.needed_until <= now);
        self.keys.lock().retain(|_, write| now < write.needed_until);
    }
}

impl Watcher for WriteLog {
    fn note(&self, write: &Pattern, settled_at: Nanos, doubt: Doubt) {
        let Interest { calls, tables, has_keyless_writes } = &self.interest;
        let is_wanted = match tables {
            _ if write.is_one_call() && !has_keyless_writes => false,
            _ if !write.is_of_rows() => write.reaches(&calls.all(None)),
            Some(tables) => tables.iter().any(|&table| write.touches(table)),
            None => true,
        };
        if is_wanted {
            let mut journal = self.journal.lock();
            write.key_column().inspect(|&column| self.key_column.store(column, SeqCst));
            self.has_calls.fetch_or(!write.is_of_rows(), SeqCst);
            self.unsure_until.fetch_max(doubt.until.max(settled_at), SeqCst);
            let number = self.writes.fetch_add(1, SeqCst) + 1;
            let needed_until = self.last_expiry.load(SeqCst).max(doubt.until).max(settled_at);
            let written = Written { number, settled_at, doubt_until: doubt.until, needed_until };
            match write.is_of_rows() && tables.is_none() {
                true => journal.push_group(&Pattern::of(ANY_TABLE), written),
                false => journal.push(write.clone(), written),
            }
        }
    }
}
