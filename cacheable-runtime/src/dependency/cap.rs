//! A commit can become visible after the cache has heard of it. So a write puts a *cap*, a latest
//! end, on the life of what is loaded soon after it.

use super::Stamp;
use crate::pattern::{ANY_TABLE, Pattern, TableId};
use crate::time::{NEVER, Nanos};

/// The cap for a load that began at `started`, from a write that has settled by `settled_at`.
/// It is random, so that the entries which one write reached are not all reloaded at once.
#[inline]
pub(crate) fn settling_cap(settled_at: Nanos, settle: Nanos, started: Nanos) -> Nanos {
    if started < settled_at { settled_at.saturating_add(fastrand::u64(..=settle)) } else { NEVER }
}

/// Writes whose tasks were cancelled or panicked, and which may yet commit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Doubt {
    /// When the last of them began to be in doubt.
    since: Nanos,
    pub until: Nanos,
    /// The same, for those that named exact keys.
    held_until: Nanos,
}

impl Doubt {
    pub fn new(now: Nanos, lasts: Nanos, is_exact: bool) -> Self {
        let until = now.saturating_add(lasts);
        Self { since: now, until, held_until: if is_exact { until } else { 0 } }
    }

    /// Holding many keys would leave the database unshielded. They live as long as the doubt has
    /// lasted instead, so a commit is soon seen if it comes soon, and the loads grow rare.
    pub fn cap(self, started: Nanos) -> Nanos {
        match started {
            _ if started >= self.until => NEVER,
            _ if started < self.held_until => 0,
            _ => started.saturating_add(started.saturating_sub(self.since)).min(self.until),
        }
    }
}

impl Stamp for Doubt {
    fn join(self, other: Self) -> Self {
        Self {
            since: self.since.max(other.since),
            until: self.until.max(other.until),
            held_until: self.held_until.max(other.held_until),
        }
    }
}

/// The tables whose changes a `Cache`'s feed reports.
pub(crate) struct Coverage {
    pub max_lag: Nanos,
    /// `None` while it is behind.
    pub tables: Option<Vec<TableId>>,
}

impl Coverage {
    /// The cap for a value that was read at `read_at`.
    pub fn cap(&self, reads: &[Pattern], read_at: Nanos) -> Nanos {
        let is_covered = |read: &Pattern| {
            !read.is_of_rows()
                || self
                    .tables
                    .as_ref()
                    .is_some_and(|it| read.table == ANY_TABLE || it.contains(&read.table))
        };
        if reads.iter().all(is_covered) { NEVER } else { read_at.saturating_add(self.max_lag) }
    }
}
