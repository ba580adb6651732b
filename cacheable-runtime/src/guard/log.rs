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

use crate::dependency::{Doubt, Journal, Lull, Stamp, Watcher};
use crate::pattern::{ANY_TABLE, Calls, Pattern, TableId, Term};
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

/// The start of a scan.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    writes: u64,
    pub time: Nanos,
    pub lull: Lull,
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
    keys_settled_at: AtomicU64,
    has_calls: AtomicBool,
    /// When the last of the guards so far will be past its age.
    last_expiry: AtomicU64,
    /// That of the last write to one call.
    key_column: AtomicU32,
}

impl WriteLog {
    pub fn new(interest: Interest, clock: Clock) -> Self {
        let ([writes, unsure_until, keys_settled_at, last_expiry], keys, has_calls) =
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
            keys_settled_at,
            has_calls,
            last_expiry,
            key_column,
        }
    }

    pub(super) fn start_scan(&self, life: Nanos, lull: Lull) -> Moment {
        let time = self.clock.now();
        self.last_expiry.fetch_max(time.saturating_add(life), SeqCst);
        let writes = self.writes.load(SeqCst);
        Moment { writes, time, lull, was_unsure: time < self.unsure_until.load(SeqCst) }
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
        scan.was_unsure || scan.time < self.keys_settled_at.load(SeqCst)
    }

    /// Whether one of those was to this key, or to its particular rows.
    pub fn was_settling_for(
        &self,
        (hash, reads): (u64, &[Pattern]),
        tenant: Option<u32>,
        scan: Moment,
    ) -> bool {
        let of_key = self.keys.lock().get(&hash).copied();
        let mut journal = self.journal.lock();
        let of_read = |read: &Pattern| {
            let particular = read.particular_columns(tenant);
            journal.reaching_by(read, |named| named & particular != 0)
        };
        of_key.into_iter().chain(reads.iter().map(of_read)).any(|it| scan.time < it.settled_at)
    }

    /// Whether it has had a write that can reach the pattern of a call.
    #[inline]
    pub fn has_calls(&self) -> bool {
        self.has_calls.load(SeqCst)
    }

    /// Takes the hashes of keys, each with the time at which it will have settled.
    pub fn note_keys(&self, settling: impl Iterator<Item = (u64, Nanos)>) {
        let (mut keys, needed_until) = (self.keys.lock(), self.last_expiry.load(SeqCst));
        for (hash, settled_at) in settling {
            self.unsure_until.fetch_max(settled_at, SeqCst);
            self.keys_settled_at.fetch_max(settled_at, SeqCst);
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

    /// The writes that the scan may have missed.
    #[cfg(feature = "redis")]
    pub(super) fn since(&self, scan: Moment) -> Vec<Pattern> {
        let journal = self.journal.lock();
        journal
            .iter()
            .filter(|(_, write)| write.is_after(scan) || scan.time < write.settled_at)
            .map(|(pattern, _)| pattern)
            .collect()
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
            let is_particular = write.particular_columns(None) != 0;
            let settled_at = if is_particular { settled_at } else { 0 };
            self.unsure_until.fetch_max(doubt.until.max(settled_at), SeqCst);
            let number = self.writes.fetch_add(1, SeqCst) + 1;
            let needed_until = self.last_expiry.load(SeqCst).max(doubt.until);
            let written = Written { number, settled_at, doubt_until: doubt.until, needed_until };
            match write.is_of_rows() && tables.is_none() {
                true => journal.push_group(&Pattern::of(ANY_TABLE), written),
                false => journal.push(write.clone(), written),
            }
        }
    }
}
