//! One feed as one `Cache` sees it: how far it has come, and who is waiting for it.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use parking_lot::Mutex;

use super::{Problem, Sink};
use crate::dependency::{Coverage, Tracker};
use crate::pattern::{ANY_TABLE, Pattern, TableId, table_id};
use crate::tier::Receipt;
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
}

pub(crate) struct Link {
    sink: Sink,
    cache: Box<dyn Fed>,
    max_lag: Nanos,
    state: Mutex<State>,
}

struct State {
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
}

impl Link {
    pub(super) fn new(sink: Sink, cache: Box<dyn Fed>) -> Arc<Self> {
        let (max_lag, alarm) = (nanos(sink.max_lag()), cache.tracker().clock.alarm());
        cache.tracker().set_coverage(Coverage { max_lag, tables: None });
        let state =
            State { asked: 0, marked: 0, passed: 0, caught_up_at: None, tables: None, alarm };
        let link = Arc::new(Self { sink, cache, max_lag, state: Mutex::new(state) });
        let mut links = LINKS.lock();
        links.retain(|link| link.strong_count() > 0);
        links.push(Arc::downgrade(&link));
        link
    }

    pub(super) fn is_reader(&self) -> bool {
        true
    }

    pub(super) fn write(&self, patterns: &[Pattern]) {
        self.cache.write(patterns);
    }

    pub(super) fn gap(&self) -> Receipt {
        self.cache.write(&[Pattern::of(ANY_TABLE)])
    }

    pub(super) fn ask(&self) -> u64 {
        let mut state = self.state.lock();
        state.asked += 1;
        let ticket = state.asked;
        drop(state);
        self.sink.notify();
        ticket
    }

    pub(super) fn wants_mark(&self) -> bool {
        let state = self.state.lock();
        state.marked < state.asked
    }

    pub(super) fn mark(&self) -> Mark {
        let mut state = self.state.lock();
        state.marked = state.asked;
        Mark { ticket: state.asked, time: self.cache.tracker().clock.now() }
    }

    pub(super) fn has_passed(&self, ticket: u64) -> bool {
        self.state.lock().passed >= ticket
    }

    /// That leaves time to shorten the lives of a large cache before the first is to end.
    fn behind_at(&self, caught_up_at: Nanos) -> Nanos {
        caught_up_at.saturating_add(self.max_lag / 5 * 3)
    }

    pub(super) fn caught_up(self: &Arc<Self>, mark: Mark, tables: &[TableId]) {
        let mut state = self.state.lock();
        let at = mark.time.max(state.caught_up_at.unwrap_or(0));
        let waker = Waker::from(Arc::new(Watchdog(Arc::downgrade(self))));
        state.caught_up_at = Some(at);
        let mut lost = Vec::new();
        let is_in_time = state.alarm.arm(self.behind_at(at), &waker);
        if is_in_time {
            let before = state.tables.replace(tables.to_vec()).into_iter().flatten();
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
        let Some(tables) = self.state.lock().tables.clone() else { return vec![Problem::Behind] };
        let lacking =
            self.cache.tables().into_iter().filter(|name| !tables.contains(&table_id(name)));
        lacking.map(|name| Problem::LacksTable(name.into())).collect()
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
/// not by then, or by the time that the receipt is dropped, has a gap.
pub(crate) fn pass_commit() -> Receipt {
    struct Wait(Arc<Link>, Option<u64>);

    impl Wait {
        fn end(&mut self) -> Receipt {
            match self.1.take() {
                Some(ticket) if !self.0.has_passed(ticket) => self.0.gap(),
                _ => Receipt::default(),
            }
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
