//! One feed as one `Cache` sees it: how far it has come, and who is waiting for it.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use parking_lot::Mutex;

use super::{Problem, Sink};
use crate::dependency::{Coverage, Tracker};
use crate::pattern::{ANY_TABLE, Pattern, TableId, loose_hash, table_id};
use crate::tier::{Fleet, FleetMark, Receipt, Relayed, Reported};
use crate::time::{Alarm, Clock, Nanos, SECOND, nanos};

/// How long a transaction waits for a feed that is not yet known to be behind.
const PATIENCE: Nanos = 2 * SECOND;

/// Every one in the process, for transactions.
static LINKS: Mutex<Vec<Weak<Link>>> = Mutex::new(Vec::new());

/// A `Cache`, as far as a feed needs it.
pub(crate) trait Fed: Send + Sync {
    fn tracker(&self) -> &Tracker;
    fn write(&self, patterns: &[Pattern]) -> Receipt;
    /// Those that its methods name in `reads`.
    fn tables(&self) -> Vec<&'static str>;
    fn fleet(&self) -> Option<Arc<dyn Fleet>>;
}

pub(crate) struct Link {
    sink: Sink,
    cache: Box<dyn Fed>,
    max_lag: Nanos,
    state: Mutex<State>,
}

struct State {
    /// `None` if another node reads the feed.
    reader_since: Option<Nanos>,
    /// When the feed last said that no other node would do better.
    kept_at: Nanos,
    /// The reader before this one may have stopped anywhere.
    owes_gap: bool,
    /// Each wait has a ticket. These are the last that was issued, marked and passed.
    asked: u64,
    marked: u64,
    passed: u64,
    /// Every commit before this time has been applied.
    caught_up_at: Option<Nanos>,
    /// `None` while the feed is behind.
    tables: Option<Vec<TableId>>,
    /// Rings when the feed falls behind.
    alarm: Alarm,
}

#[derive(Clone, Copy)]
pub(super) struct Mark {
    ticket: u64,
    time: Nanos,
    in_fleet: Option<FleetMark>,
}

pub(super) fn describe(table: &str) -> Reported {
    [table_id(table), loose_hash(0, table.replace(['"', '`'], "")) as u32]
}

impl Link {
    pub(super) fn new(sink: Sink, cache: Box<dyn Fed>) -> Arc<Self> {
        let (max_lag, alarm) = (nanos(sink.max_lag()), cache.tracker().clock.alarm());
        cache.tracker().set_coverage(Coverage { max_lag, tables: None });
        let state = State {
            reader_since: cache.fleet().is_none().then_some(0),
            kept_at: 0,
            owes_gap: false,
            asked: 0,
            marked: 0,
            passed: 0,
            caught_up_at: None,
            tables: None,
            alarm,
        };
        let link = Arc::new(Self { sink, cache, max_lag, state: Mutex::new(state) });
        link.cache.fleet().into_iter().for_each(|fleet| fleet.join(Arc::<Self>::downgrade(&link)));
        let mut links = LINKS.lock();
        links.retain(|link| link.strong_count() > 0);
        links.push(Arc::downgrade(&link));
        link
    }

    pub(super) fn is_reader(&self) -> bool {
        self.state.lock().reader_since.is_some()
    }

    pub(super) fn keep_reading(&self) {
        self.state.lock().kept_at = self.cache.tracker().clock.now();
    }

    pub(super) fn write(&self, patterns: &[Pattern]) {
        self.cache.write(patterns);
    }

    pub(super) fn gap(&self) {
        self.state.lock().owes_gap = false;
        self.write_everything();
    }

    fn write_everything(&self) -> Receipt {
        self.cache.write(&[Pattern::of(ANY_TABLE)])
    }

    pub(super) fn ask(&self) -> u64 {
        let mut state = self.state.lock();
        state.asked += 1;
        let (ticket, is_reader) = (state.asked, state.reader_since.is_some());
        drop(state);
        match self.cache.fleet().filter(|_| !is_reader) {
            Some(fleet) => fleet.ask(ticket),
            None => self.sink.notify(),
        }
        ticket
    }

    pub(super) fn wants_mark(&self) -> bool {
        let state = self.state.lock();
        state.marked < state.asked
    }

    pub(super) fn mark(&self) -> Mark {
        let mut state = self.state.lock();
        state.marked = state.asked;
        let in_fleet = self.cache.fleet().and_then(|fleet| fleet.mark());
        Mark { ticket: state.asked, time: self.cache.tracker().clock.now(), in_fleet }
    }

    pub(super) fn has_passed(&self, ticket: u64) -> bool {
        self.state.lock().passed >= ticket
    }

    /// That leaves time to shorten the lives of a large cache before the first is to end.
    fn behind_at(&self, caught_up_at: Nanos) -> Nanos {
        caught_up_at.saturating_add(self.max_lag / 5 * 3)
    }

    pub(super) fn caught_up(self: &Arc<Self>, mark: Mark, tables: &[Reported]) {
        let state = self.state.lock();
        // Changes stop coming here when another node takes over, so an older mark says nothing.
        if state.reader_since.is_none_or(|since| mark.time < since) {
            return;
        }
        let owes_gap = state.owes_gap;
        drop(state);
        if owes_gap {
            self.gap();
        }
        self.advance(mark, tables);
        self.cache
            .fleet()
            .zip(mark.in_fleet)
            .into_iter()
            .for_each(|(fleet, mark)| fleet.vouch(mark, tables));
    }

    fn advance(self: &Arc<Self>, mark: Mark, reported: &[Reported]) {
        let tables = self.unambiguous(reported);
        let mut state = self.state.lock();
        let at = mark.time.max(state.caught_up_at.unwrap_or(0));
        let waker = Waker::from(Arc::new(Watchdog(Arc::downgrade(self))));
        state.caught_up_at = Some(at);
        let mut lost = Vec::new();
        let is_in_time = state.alarm.arm(self.behind_at(at), &waker);
        if is_in_time {
            let before = state.tables.replace(tables.clone()).into_iter().flatten();
            lost.extend(before.filter(|table| !tables.contains(table)).map(Pattern::of));
            self.cache
                .tracker()
                .set_coverage(Coverage { max_lag: self.max_lag, tables: state.tables.clone() });
        }
        drop(state);
        match is_in_time {
            true => self.write(&lost),
            false => waker.wake(),
        }
        let mut state = self.state.lock();
        state.passed = state.passed.max(mark.ticket);
        drop(state);
        self.sink.notify();
    }

    /// Leaves out a table if its namesake in another schema is read and not reported, since the two
    /// are one to patterns.
    fn unambiguous(&self, reported: &[Reported]) -> Vec<TableId> {
        let read = Vec::from_iter(self.cache.tables().into_iter().map(describe));
        let is_whole = |id: &TableId| read.iter().all(|it| it[0] != *id || reported.contains(it));
        reported.iter().map(|&[id, _]| id).filter(is_whole).collect()
    }

    fn fall_behind(&self) {
        let (tracker, mut state) = (self.cache.tracker(), self.state.lock());
        let overdue =
            state.caught_up_at.filter(|&at| tracker.clock.precise_now() >= self.behind_at(at));
        if let Some(at) = overdue
            && state.tables.take().is_some()
        {
            tracker.set_coverage(Coverage { max_lag: self.max_lag, tables: None });
            drop(state);
            // Not all at once, as the database may well be why the feed is behind.
            let end = at.saturating_add(self.max_lag);
            tracker.cap_readers(end - self.max_lag / 5..=end);
            self.sink.notify();
        }
    }

    fn is_behind(&self) -> bool {
        self.state.lock().tables.is_none()
    }

    pub(super) fn problems(&self) -> Vec<Problem> {
        let Some(lacking) = self.lacking() else { return vec![Problem::Behind] };
        lacking.into_iter().map(|name| Problem::LacksTable(name.into())).collect()
    }

    /// The tables that are read and not reported. `None` while the feed is behind.
    fn lacking(&self) -> Option<Vec<&'static str>> {
        let tables = self.state.lock().tables.clone()?;
        Some(self.cache.tables().into_iter().filter(|it| !tables.contains(&table_id(it))).collect())
    }
}

impl Relayed for Link {
    fn set_reader(&self, is_reader: bool) {
        let mut state = self.state.lock();
        if is_reader != state.reader_since.is_some() {
            state.reader_since = is_reader.then(|| self.cache.tracker().clock.now());
            state.owes_gap = is_reader;
            drop(state);
            self.ask_again();
            self.sink.notify();
        }
    }

    fn lags(&self) -> u64 {
        let (state, now) = (self.state.lock(), self.cache.tracker().clock.now());
        let since = state
            .reader_since
            .map_or(now, |since| since.max(state.kept_at).max(state.caught_up_at.unwrap_or(0)));
        now.saturating_sub(since) / self.max_lag.max(SECOND)
    }

    fn ask_again(&self) {
        let asked = self.state.lock().asked;
        if !self.has_passed(asked) {
            self.ask();
        }
    }

    fn hurry(&self) {
        if self.is_reader() {
            self.ask();
        }
    }

    fn vouched(self: Arc<Self>, ticket: u64, age: Nanos, tables: &[Reported]) {
        let time = self.cache.tracker().clock.now().saturating_sub(age);
        self.advance(Mark { ticket, time, in_fleet: None }, tables);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.sink.notify();
    }
}

struct Watchdog(Weak<Link>);

impl Wake for Watchdog {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().inspect(|link| link.fall_behind());
    }
}

/// Resolves once every feed in the process has passed a commit that has just been made. One that has
/// not by then, or by the time that the receipt is dropped, has a gap, and the tables that one lacks count
/// as written.
pub(crate) fn pass_commit() -> Receipt {
    struct Wait(Arc<Link>, Option<u64>);

    impl Wait {
        fn end(&mut self) -> Receipt {
            let (link, Some(ticket)) = (&self.0, self.1.take()) else { return Receipt::default() };
            let Some(lacking) = link.lacking().filter(|_| link.has_passed(ticket)) else {
                return link.write_everything();
            };
            link.write(&Vec::from_iter(lacking.into_iter().map(table_id).map(Pattern::of)));
            // What the feed has brought is to reach the other nodes too.
            link.cache.fleet().map(Fleet::confirm).unwrap_or_default()
        }
    }

    impl Drop for Wait {
        fn drop(&mut self) {
            self.end();
        }
    }

    let links: Vec<_> = LINKS.lock().iter().filter_map(Weak::upgrade).collect();
    let mut receipt = Receipt::default();
    for link in links {
        let (ticket, deadline) = (link.ask(), Clock::default().after(PATIENCE));
        let mut wait = Wait(link, Some(ticket));
        receipt.join(Receipt::of(async move {
            let link = Arc::clone(&wait.0);
            link.sink.until(deadline, || link.has_passed(ticket) || link.is_behind()).await;
            wait.end().await
        }));
    }
    receipt
}
