//! One `Cache`'s record of what its entries depend on, and of its recent writes.
//!
//! A write is noted in the journal and looked up in the index in one step, and an entry is checked
//! against the journal and added to the index in one step. So of a write and a load that overlap, one
//! always finds the other.
//!
//! A write is *unfinished* until it has removed all that it found. A load that starts meanwhile could
//! still build on one of those entries, and so counts as having started before the write.
//!
//! The lock is taken under a shard's, and never the other way round.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::index::{Found, Index};
use super::{Coverage, Doubt, Journal, Owner, RowId, Stamp, WriteFence, settling_cap};
use crate::pattern::{Pattern, Patterns};
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{Mutex, unlock_fairly};
use crate::time::{Clock, NEVER, Nanos, SECOND};

pub(crate) const DEFAULT_SETTLE: Nanos = 2 * SECOND;

/// A load that more writes than this overtake, or that lasts longer, is stored only if none of the
/// forgotten ones was to a table that it reads.
const WRITES_KEPT: usize = 65_536;
const KEPT_FOR: Nanos = 600 * SECOND;

/// How many rows are removed under one lock.
const ROWS_PER_RELEASE: usize = 512;

/// Orders one tracker's writes, from 1.
pub(crate) type Seq = u64;

/// The moment before a load reads anything.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    /// Every write up to this one had finished.
    pub since: Seq,
    pub time: Nanos,
}

#[derive(Clone, Copy, Default)]
struct WriteRecord {
    seq: Seq,
    settled_at: Nanos,
}

impl Stamp for WriteRecord {
    fn join(self, other: Self) -> Self {
        Self { seq: self.seq.max(other.seq), settled_at: self.settled_at.max(other.settled_at) }
    }
}

/// What the writes that reach a load's patterns mean for its value.
#[derive(Clone, Copy)]
pub(crate) struct Verdict {
    /// One of them came after its start.
    pub is_overtaken: bool,
    pub cap: Nanos,
}

impl Verdict {
    pub const CLEAR: Self = Self { is_overtaken: false, cap: NEVER };
}

/// A method, as the owner of rows.
pub(crate) trait Dependent: Send + Sync {
    /// Removes the entries of one shard that have this `Owner::hash`, and releases some rows.
    fn invalidate(&self, shard: usize, hash: u32);
    /// Ends the lives of the same entries, each at some time in the range at the latest.
    fn cap(&self, shard: usize, hash: u32, cap: RangeInclusive<Nanos>);
}

/// Is told of each write before it finishes.
pub(crate) trait Watcher: Send + Sync {
    fn note(&self, write: &Pattern, settled_at: Nanos, doubt: Doubt);
}

pub(crate) struct Tracker {
    pub clock: Clock,
    pub settle: Nanos,
    /// When every write so far will have settled, also one that goes only to its shard.
    all_settled_at: AtomicU64,
    /// Every write up to this one has finished.
    finished: AtomicU64,
    /// The last write of rows, and when the last such stops putting caps on lives.
    last_rows: AtomicU64,
    rows_capped_until: AtomicU64,
    is_feed_behind: AtomicBool,
    state: Mutex<State>,
}

struct State {
    index: Index,
    writes: Journal<WriteRecord>,
    doubts: Journal<Doubt>,
    /// Of all the writes together, which spares most loads a look at the journals.
    latest: (WriteRecord, Doubt),
    issued: Seq,
    /// Nearly always one write at most is unfinished, and that one is kept apart.
    unfinished: (Option<Seq>, BTreeSet<Seq>),
    slots: Vec<Option<(Weak<dyn Dependent>, usize)>>,
    vacant_slots: Vec<u32>,
    watchers: Option<Arc<[Arc<dyn Watcher>]>>,
    /// `None` without a feed.
    coverage: Option<Coverage>,
}

impl Tracker {
    pub fn new(clock: Clock, settle: Nanos) -> Arc<Self> {
        let state = Mutex::new(State {
            index: Index::default(),
            writes: Journal::new(WRITES_KEPT),
            doubts: Journal::new(WRITES_KEPT),
            latest: Default::default(),
            issued: 0,
            unfinished: Default::default(),
            slots: Vec::new(),
            vacant_slots: Vec::new(),
            watchers: None,
            coverage: None,
        });
        let [all_settled_at, finished, last_rows, rows_capped_until] = Default::default();
        let is_feed_behind = AtomicBool::new(false);
        Arc::new(Self {
            clock,
            settle,
            all_settled_at,
            finished,
            last_rows,
            rows_capped_until,
            is_feed_behind,
            state,
        })
    }

    #[inline]
    pub fn since(&self) -> Seq {
        self.finished.load(SeqCst)
    }

    #[inline]
    pub fn start(&self, now: Nanos) -> Start {
        Start { since: self.since(), time: now }
    }

    /// Whether the verdict on a load that reads every table would be clear.
    #[inline]
    pub fn rows_are_quiet(&self, start: Start) -> bool {
        self.last_rows.load(SeqCst) <= start.since
            && self.rows_capped_until.load(SeqCst) <= start.time
            && !self.is_feed_behind()
    }

    /// The time moves in ticks, so most writes only read this.
    #[inline]
    pub fn note_any_write(&self, now: Nanos) {
        let settled_at = now.saturating_add(self.settle.max(1));
        if self.all_settled_at.load(SeqCst) < settled_at {
            self.all_settled_at.fetch_max(settled_at, SeqCst);
        }
    }

    /// Whether a read that began then has seen every write.
    pub fn had_settled_by(&self, time: Nanos) -> bool {
        self.all_settled_at.load(SeqCst) <= time
    }

    #[inline]
    pub fn is_feed_behind(&self) -> bool {
        self.is_feed_behind.load(SeqCst)
    }

    pub fn set_coverage(&self, coverage: Coverage) {
        let mut state = self.state.lock();
        self.is_feed_behind.store(coverage.tables.is_none(), SeqCst);
        state.coverage = Some(coverage);
    }

    /// Shortens the life of every entry that reads a table. Stale copies stay.
    pub fn cap_readers(&self, cap: RangeInclusive<Nanos>) {
        for chunk in 0.. {
            let mut state = self.state.lock();
            let Some(found) = state.index.readers_in(chunk) else { return };
            let reached = state.resolve(found);
            unlock_fairly(state);
            reached
                .into_iter()
                .for_each(|(method, shard, hash)| method.cap(shard, hash, cap.clone()));
        }
    }

    /// Gives a shard the number that its rows name it by.
    pub fn add_slot(&self, method: Weak<dyn Dependent>, shard: usize) -> u32 {
        let State { slots, vacant_slots, .. } = &mut *self.state.lock();
        let slot = vacant_slots.pop().unwrap_or(slots.len() as u32);
        slots.resize(slots.len().max(slot as usize + 1), None);
        slots[slot as usize] = Some((method, shard));
        slot
    }

    /// The slot's rows must have been released.
    pub fn remove_slot(&self, slot: u32) {
        let mut state = self.state.lock();
        state.slots[slot as usize] = None;
        state.vacant_slots.push(slot);
    }

    /// Judges a value that depends on `patterns`. Unless it is overtaken, they become rows of the
    /// `owner`, if one is given. Only a value that is `loaded` has to settle.
    pub fn subscribe(
        &self,
        owner: Option<Owner>,
        patterns: &[Pattern],
        start: Start,
        is_loaded: bool,
    ) -> (Verdict, Option<RowId>) {
        let State { index, writes, doubts, latest, coverage, .. } = &mut *self.state.lock();
        let settles = |write: WriteRecord| is_loaded && start.time < write.settled_at;
        let (mut write, mut doubt) = (WriteRecord::default(), Doubt::default());
        if latest.0.seq > start.since || settles(latest.0) {
            write = patterns.iter().fold(write, |all, read| all.join(writes.reaching(read)));
        }
        if start.time < latest.1.until {
            doubt = patterns.iter().fold(doubt, |all, read| all.join(doubts.reaching(read)));
        }
        let settled_at = if is_loaded { write.settled_at } else { 0 };
        let cap = settling_cap(settled_at, self.settle, start.time).min(doubt.cap(start.time));
        let cap = coverage.as_ref().map_or(cap, |feed| feed.cap(patterns, start.time).min(cap));
        let is_overtaken = write.seq > start.since;
        let rows = owner.filter(|_| !is_overtaken).and_then(|owner| index.add(owner, patterns));
        (Verdict { is_overtaken, cap }, rows)
    }

    /// Removes some entries' rows, and leaves the rest in `firsts` if they are many.
    pub fn release(&self, firsts: &mut Vec<RowId>) {
        let (mut state, mut removed) = (self.state.lock(), 0);
        while removed < ROWS_PER_RELEASE
            && let Some(first) = firsts.pop()
        {
            removed += state.index.remove(first);
        }
        if !firsts.is_empty() {
            unlock_fairly(state);
        }
    }

    /// Adds an entry's patterns to `patterns`, and returns its `Owner::depth`.
    pub fn read(&self, first: RowId, patterns: &mut Patterns) -> u8 {
        let state = self.state.lock();
        state.index.read(first, patterns);
        state.index.owner(first).map_or(0, |owner| owner.depth)
    }

    /// Whether a write that came after `since`, and has finished, reaches one of the patterns.
    pub fn has_overtaken(&self, patterns: &[Pattern], since: Seq) -> bool {
        let finished = self.since();
        finished > since && {
            let mut state = self.state.lock();
            patterns
                .iter()
                .any(|read| (since + 1..=finished).contains(&state.writes.reaching(read).seq))
        }
    }

    /// Tells `watcher` of the writes that are settling or in doubt, and of all from now on.
    pub fn watch(&self, watcher: Arc<dyn Watcher>) {
        let (now, mut state) = (self.clock.now(), self.state.lock());
        for (write, record) in state.writes.iter().filter(|(_, record)| now < record.settled_at) {
            watcher.note(&write, record.settled_at, Doubt::default());
        }
        state.doubts.iter().for_each(|(write, doubt)| watcher.note(&write, 0, doubt));
        let known = state.watchers.iter().flat_map(|watchers| watchers.iter().cloned());
        state.watchers = Some(known.chain([watcher]).collect());
    }

    /// Removes every entry that the `writes` reach, which runs users' `Drop`. Until the result is
    /// dropped, no load that they reach is stored.
    pub fn write(
        &self,
        writes: &[Pattern],
        doubt_lasts: Option<Nanos>,
        now: Nanos,
    ) -> Unfinished<'_> {
        self.note_any_write(now);
        let mut state = self.state.lock();
        let seq = state.begin();
        let (unfinished, watchers) = (Unfinished(self, seq), state.watchers.clone());
        let record = WriteRecord { seq, settled_at: now.saturating_add(self.settle) };
        let (mut held, mut panic) = (Some(state), None);
        for write in writes {
            let doubt = doubt_lasts.map(|lasts| Doubt::new(now, lasts, write.is_one_call()));
            let mut state = held.take().unwrap_or_else(|| self.state.lock());
            self.note(&mut state, write, record, doubt);
            let mut watchers = watchers.as_deref().unwrap_or_default().iter();
            loop {
                let (reached, is_all) = state.search(write);
                if is_all && writes.len() == 1 {
                    drop(state)
                } else {
                    unlock_fairly(state)
                }
                for watcher in watchers.by_ref() {
                    watcher.note(write, record.settled_at, doubt.unwrap_or_default());
                }
                for (method, shard, hash) in reached {
                    // A `Drop` that panics must spare no other entry.
                    panic = catch_unwind(AssertUnwindSafe(|| method.invalidate(shard, hash)))
                        .err()
                        .or(panic);
                }
                if is_all {
                    break;
                }
                state = self.state.lock();
            }
        }
        drop(held);
        panic.map_or(unfinished, |panic| resume_unwind(panic))
    }

    #[inline]
    fn note(&self, state: &mut State, write: &Pattern, record: WriteRecord, doubt: Option<Doubt>) {
        state.writes.push(write.clone(), record);
        state.latest.0 = state.latest.0.join(record);
        if let Some(doubt) = doubt {
            state.doubts.push(write.clone(), doubt);
            state.latest.1 = state.latest.1.join(doubt);
        }
        if write.is_of_rows() {
            // A load that does not see these is stored before this write takes its shard's lock.
            let capped_until = record.settled_at.max(doubt.unwrap_or_default().until);
            raise(&self.last_rows, record.seq);
            raise(&self.rows_capped_until, capped_until);
        }
    }

    /// Notes a write from before this cache had any entry, which may still be settling or in doubt.
    #[cfg(feature = "redis")]
    pub fn remember(&self, writes: &[Pattern], age: Nanos, doubt_lasts: Nanos) {
        let (now, mut state) = (self.clock.now(), self.state.lock());
        let left = |lasts: Nanos| Some(lasts.saturating_sub(age)).filter(|&left| left > 0);
        let record = WriteRecord {
            seq: 0,
            settled_at: left(self.settle).map_or(0, |left| now.saturating_add(left)),
        };
        for write in writes.iter().filter(|_| left(self.settle.max(doubt_lasts)).is_some()) {
            let doubt = left(doubt_lasts).map(|left| Doubt::new(now, left, write.is_one_call()));
            self.note(&mut state, write, record, doubt);
        }
    }

    /// How long a value may live in all, as far as the feed goes.
    #[cfg(feature = "redis")]
    pub fn life_under_feed(&self, patterns: &[Pattern]) -> Nanos {
        self.state.lock().coverage.as_ref().map_or(NEVER, |feed| feed.cap(patterns, 0))
    }

    /// Forgets old writes.
    pub fn tidy(&self, now: Nanos) {
        let mut state = self.state.lock();
        state.writes.trim(|write| write.settled_at.saturating_add(KEPT_FOR) < now);
        state.doubts.trim(|doubt| doubt.until.saturating_add(KEPT_FOR) < now);
    }
}

/// Only for the holder of the lock.
#[inline]
fn raise(highest: &AtomicU64, to: u64) {
    if highest.load(SeqCst) < to {
        highest.store(to, std::sync::atomic::Ordering::Release);
    }
}

type Reached = SmallVec<[(Arc<dyn Dependent>, usize, u32); 2]>;

impl State {
    #[inline]
    fn begin(&mut self) -> Seq {
        self.issued += 1;
        match &mut self.unfinished {
            (first @ None, _) => *first = Some(self.issued),
            (_, others) => _ = others.insert(self.issued),
        }
        self.issued
    }

    /// Returns the last write before which none is unfinished.
    #[inline]
    fn finish(&mut self, seq: Seq) -> Seq {
        let (first, others) = &mut self.unfinished;
        if first.take_if(|first| *first == seq).is_none() {
            others.remove(&seq);
        }
        first.iter().chain(others.first()).min().map_or(self.issued, |oldest| oldest - 1)
    }

    /// Some of the entries that `write` reaches, and whether that is all.
    #[inline]
    fn search(&mut self, write: &Pattern) -> (Reached, bool) {
        let mut found = Found::new();
        let is_all = self.index.search(write, &mut found);
        (self.resolve(found), is_all)
    }

    #[inline]
    fn resolve(&mut self, found: Found) -> Reached {
        let mut reached = Reached::new();
        for (row, Owner { slot, hash, .. }) in found {
            let slot = self.slots[slot as usize].as_ref();
            match slot.and_then(|(method, shard)| Some((method.upgrade()?, *shard, hash))) {
                Some(entry) => reached.push(entry),
                None => self.index.detach(row),
            }
        }
        reached
    }
}

#[must_use = "dropping it finishes the write"]
pub(crate) struct Unfinished<'a>(&'a Tracker, Seq);

impl Drop for Unfinished<'_> {
    #[inline]
    fn drop(&mut self) {
        WriteFence::raise();
        let mut state = self.0.state.lock();
        raise(&self.0.finished, state.finish(self.1));
    }
}
