//! The writes by pattern that one method's guards have to let through.
//!
//! Such a write has no key to add to a filter. So a guard's "no" is like a null marker that was loaded
//! when its scan began: it holds unless a write has reached the call since.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use parking_lot::Mutex;

use crate::dependency::{Doubt, Journal, Stamp, Watcher};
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
}

#[derive(Clone, Copy, Default)]
struct Written {
    number: u64,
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
            doubt_until: self.doubt_until.max(other.doubt_until),
            needed_until: self.needed_until.max(other.needed_until),
        }
    }
}

pub(crate) struct WriteLog {
    interest: Interest,
    clock: Clock,
    journal: Mutex<Journal<Written>>,
    /// Of all the writes together, so that most rejections take no lock.
    writes: AtomicU64,
    doubt_until: AtomicU64,
    /// When the last of the guards so far will be past its age.
    last_expiry: AtomicU64,
    /// That of the last write to one call.
    key_column: AtomicU32,
}

impl WriteLog {
    pub fn new(interest: Interest, clock: Clock) -> Self {
        let [writes, doubt_until, last_expiry] = Default::default();
        let journal = Mutex::new(Journal::new(WRITES_KEPT));
        let key_column = AtomicU32::new(u32::MAX);
        Self { interest, clock, journal, writes, doubt_until, last_expiry, key_column }
    }

    pub(super) fn start_scan(&self, life: Nanos) -> Moment {
        let time = self.clock.now();
        self.last_expiry.fetch_max(time.saturating_add(life), SeqCst);
        Moment { writes: self.writes.load(SeqCst), time }
    }

    #[inline]
    pub fn is_quiet_since(&self, scan: Moment) -> bool {
        self.writes.load(SeqCst) == scan.writes && self.doubt_until.load(SeqCst) <= scan.time
    }

    /// Whether the scan may have missed a row of one of these.
    pub fn reaches(&self, reads: &[Pattern], scan: Moment) -> bool {
        let mut journal = self.journal.lock();
        reads.iter().any(|read| journal.reaching(read).is_after(scan))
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
            .filter(|(_, write)| write.is_after(scan))
            .map(|(pattern, _)| pattern)
            .collect()
    }

    pub(super) fn tidy(&self, now: Nanos) {
        self.journal.lock().trim(|write| write.needed_until <= now);
    }
}

impl Watcher for WriteLog {
    fn note(&self, write: &Pattern, doubt: Doubt) {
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
            self.doubt_until.fetch_max(doubt.until, SeqCst);
            let number = self.writes.fetch_add(1, SeqCst) + 1;
            let needed_until = self.last_expiry.load(SeqCst).max(doubt.until);
            let written = Written { number, doubt_until: doubt.until, needed_until };
            match write.is_of_rows() && tables.is_none() {
                true => journal.push_group(&Pattern::of(ANY_TABLE), written),
                false => journal.push(write.clone(), written),
            }
        }
    }
}
