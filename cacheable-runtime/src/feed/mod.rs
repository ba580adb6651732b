//! For authors of a feed: something that tells a [`Cache`](crate::Cache) of committed changes.
//!
//! A feed owns a [`Sink`]. While [`Sink::is_reader`], it passes on each change, and now and then
//! vouches that it has missed none: it takes a [`Mark`], makes sure that it has passed on everything
//! that was committed by then, and hands the mark back. Without that the cache trusts it less.

mod link;

use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{error, fmt};

use event_listener::Event;
pub(crate) use link::{Fed, Link, pass_commit};
use parking_lot::Mutex;

use crate::pattern::{Pattern, Rows, Scalar, name_digest, table_id};
use crate::time::{Clock, NEVER, Nanos, SECOND, nanos};

const DEFAULT_MAX_LAG: Nanos = 5 * SECOND;
/// One or two marks can be late without the feed being behind.
const MARKS_PER_LAG: u64 = 5;

/// A column's value in a changed row. Leave out a column that is null, unknown or of another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// Of any width. A `bool` is 0 or 1.
    Integer(i64),
    /// Compared without its case, accents and trailing spaces.
    Text(&'a str),
    /// In the order in which it is written.
    Uuid([u8; 16]),
}

impl Rows {
    /// Adds the rows of a table that have these values. An update is its old row and its new one.
    pub fn push<'a>(
        &mut self,
        table: &str,
        columns: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) {
        let terms = columns.into_iter().map(|(column, value)| {
            let scalar = match value {
                Value::Integer(number) => Scalar::integer(number as u64),
                Value::Text(text) => Scalar::text(text),
                Value::Uuid(bytes) => Scalar::uuid(bytes),
            };
            Some(scalar.in_column(name_digest(column)))
        });
        self.0.push(terms.fold(Pattern::of(table_id(table)), Pattern::with));
    }

    /// How many patterns these are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A feed's end of the caches that were given it with
/// [`CacheBuilder::feed`](crate::CacheBuilder::feed). Clones share them.
#[derive(Clone, Default)]
pub struct Sink(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Of who reads, who waits, and how far the feed has come.
    changed: Event,
}

#[derive(Default)]
struct State {
    links: Vec<Weak<Link>>,
    max_lag: Option<Nanos>,
    /// On the system's clock.
    next_mark: Nanos,
}

/// A moment, for [`Sink::caught_up`].
#[must_use = "hand it to `caught_up` once all that was committed by now has been passed on"]
pub struct Mark(Vec<(Weak<Link>, link::Mark)>);

/// Why a cache does not trust its feed. Meanwhile the entries concerned live `max_lag` at most.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// The feed has not caught up lately, or at all.
    Behind,
    /// A method reads this table, and the feed does not report its changes.
    LacksTable(String),
    /// No cache has been built with the feed.
    Unused,
}

impl Sink {
    /// One for no cache yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long after a commit an entry that it reaches may be served; 5 seconds by default. Set it
    /// before building a cache.
    pub fn set_max_lag(&self, max_lag: Duration) {
        self.0.state.lock().max_lag = Some(nanos(max_lag));
    }

    /// What was set, or the default.
    pub fn max_lag(&self) -> Duration {
        Duration::from_nanos(self.0.state.lock().max_lag.unwrap_or(DEFAULT_MAX_LAG))
    }

    pub(crate) fn attach(&self, cache: Box<dyn Fed>) -> Arc<Link> {
        let link = Link::new(self.clone(), cache);
        self.0.state.lock().links.push(Arc::downgrade(&link));
        self.notify();
        link
    }

    fn links(&self) -> Vec<Arc<Link>> {
        let mut state = self.0.state.lock();
        state.links.retain(|link| link.strong_count() > 0);
        state.links.iter().filter_map(Weak::upgrade).collect()
    }

    fn readers(&self) -> impl Iterator<Item = Arc<Link>> {
        self.links().into_iter().filter(|link| link.is_reader())
    }

    fn notify(&self) {
        self.0.changed.notify(usize::MAX);
    }

    async fn until(&self, deadline: Nanos, holds: impl Fn() -> bool) -> bool {
        let wait = async {
            while let changed = self.0.changed.listen()
                && !holds()
            {
                changed.await;
            }
        };
        Clock::default().before(deadline, wait).await.is_some()
    }

    /// Whether this process is to read the changes. It is not without a cache, and with Redis only one
    /// node of a fleet is, which tells the others.
    pub fn is_reader(&self) -> bool {
        self.readers().next().is_some()
    }

    /// Whether this is the last clone. No cache or builder has it then, so the feed can end.
    pub fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// Resolves once [`is_reader`](Self::is_reader) is `wanted`.
    pub async fn until_reader_is(&self, wanted: bool) {
        self.until(NEVER, || self.is_reader() == wanted).await;
    }

    /// Says that the feed is waiting for something that any node would have to wait for. A reader that
    /// neither says so nor catches up for twice `max_lag` lets another node try.
    pub fn keep_reading(&self) {
        self.readers().for_each(|link| link.keep_reading());
    }

    /// Invalidates what reads the rows. Their commit must be visible to queries by now.
    pub fn changed(&self, rows: Rows) {
        self.readers().for_each(|link| link.write(&rows.0));
    }

    /// Says that changes were missed, which counts as a write to every table. Call it once the feed
    /// is whole again, so that stale values can cover the time in between.
    pub fn gap(&self) {
        self.readers().for_each(|link| link.gap());
    }

    /// The present moment.
    pub fn mark(&self) -> Mark {
        let period = nanos(self.max_lag()) / MARKS_PER_LAG;
        self.0.state.lock().next_mark = Clock::default().after(period);
        Mark(self.readers().map(|link| (Arc::downgrade(&link), link.mark())).collect())
    }

    /// Waits until a mark is due, a few times in each `max_lag`, or until somebody waits for one, as
    /// `#[cache_transaction]` does. Dropping the future loses nothing.
    pub async fn next_mark(&self) -> Mark {
        let due = self.0.state.lock().next_mark;
        self.until(due, || self.readers().any(|link| link.wants_mark())).await;
        self.mark()
    }

    /// Says that every change to these tables that was committed before the mark has been passed on.
    /// Name them as their `Table`s do.
    pub fn caught_up<'a>(&self, mark: Mark, tables: impl IntoIterator<Item = &'a str>) {
        let tables: Vec<_> = tables.into_iter().map(link::describe).collect();
        for (link, mark) in mark.0 {
            link.upgrade().inspect(|link| link.caught_up(mark, &tables));
        }
    }

    /// Resolves once every cache has heard of all that was committed before this call.
    ///
    /// # Errors
    /// If that takes longer than `timeout`, or there is no cache.
    pub fn catch_up(
        &self,
        timeout: Duration,
    ) -> impl Future<Output = Result<(), Problem>> + Send + use<> {
        let (this, deadline) = (self.clone(), Clock::default().after(nanos(timeout)));
        let tickets: Vec<_> = self.links().into_iter().map(|link| (link.ask(), link)).collect();
        async move {
            let have_passed = || tickets.iter().all(|(ticket, link)| link.has_passed(*ticket));
            match this.until(deadline, have_passed).await {
                _ if tickets.is_empty() => Err(Problem::Unused),
                true => Ok(()),
                false => Err(Problem::Behind),
            }
        }
    }

    /// What is wrong now, as the caches see it.
    pub fn problems(&self) -> Vec<Problem> {
        let (links, mut all) = (self.links(), Vec::new());
        for problem in links.iter().flat_map(|link| link.problems()) {
            if !all.contains(&problem) {
                all.push(problem);
            }
        }
        all.extend(links.is_empty().then_some(Problem::Unused));
        all
    }
}

impl AsRef<Self> for Sink {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sink").field("max_lag", &self.max_lag()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mark").finish_non_exhaustive()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Behind => {
                f.write_str("the feed has not caught up lately, so entries live `max_lag` at most")
            }
            Self::LacksTable(table) => write!(
                f,
                "the feed does not report changes to `{table}`, so entries that read it live `max_lag` at most; add it to the feed"
            ),
            Self::Unused => {
                f.write_str("no cache has the feed; pass it to `Cache::builder().feed(..)`")
            }
        }
    }
}

impl error::Error for Problem {}
