//! The user's handle on a feed.

use std::fmt;
use std::time::Duration;

use cacheable_runtime::Table;
use cacheable_runtime::feed::Sink;
use tokio::sync::watch;

use crate::catch_up::CatchUp;
use crate::problem::{Advice, Problem};
use crate::reader::Reader;
use crate::settings::Settings;
use crate::status::Status;
use crate::wire::Address;

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);

/// The committed changes of one PostgreSQL database, for
/// [`CacheBuilder::feed`](cacheable_runtime::CacheBuilder::feed).
///
/// It runs on a thread of its own for as long as a cache has it, so this value can be dropped. Clones
/// are the same feed.
#[derive(Clone)]
pub struct Feed {
    sink: Sink,
    settings: watch::Sender<Settings>,
    status: watch::Receiver<Status>,
}

impl Feed {
    /// Takes a URL such as `postgres://user:password@host/database?sslmode=verify-full`. It connects
    /// once a cache has been built with it, and again whenever it must.
    ///
    /// # Errors
    /// If the URL is malformed, a certificate that it names cannot be read, or no thread can be started.
    pub fn open(url: impl AsRef<str>) -> Result<Self, Problem> {
        let (address, sink) = (Address::parse(url.as_ref())?, Sink::new());
        let settings = watch::Sender::new(Settings::default());
        let (report, status) = watch::channel(Status::default());
        Reader { address, sink: sink.clone(), status: report }.spawn(settings.subscribe())?;
        Ok(Self { sink, settings, status })
    }

    /// Reports the changes to a table, by the columns in its `by(..)`. Give every struct of a table,
    /// if their columns differ.
    #[must_use]
    pub fn table<T: Table>(self) -> Self {
        self.settings.send_modify(|settings| settings.add(T::NAME, T::COLUMNS));
        self
    }

    /// The publication to read; `cacheable` by default.
    #[must_use]
    pub fn publication(self, name: impl Into<String>) -> Self {
        self.settings.send_modify(|settings| settings.publication = name.into());
        self
    }

    /// How long after a commit an entry that it reaches may be served, whatever happens to the feed;
    /// 5 seconds by default. Set it before building a cache.
    #[must_use]
    pub fn max_lag(self, max_lag: Duration) -> Self {
        self.sink.set_max_lag(max_lag);
        self
    }

    /// Resolves once the caches have heard of all that was committed before this call.
    ///
    /// # Errors
    /// After 10 seconds, with the reason. Sooner if the set-up is wrong, also for just one of the
    /// feed's tables. The feed goes on trying either way.
    pub fn catch_up(&self) -> CatchUp {
        self.catch_up_within(CATCH_UP_TIMEOUT)
    }

    /// [`catch_up`](Self::catch_up) with another time limit.
    pub fn catch_up_within(&self, timeout: Duration) -> CatchUp {
        let tables = self.settings.borrow().tables.iter().map(|table| table.name).collect();
        CatchUp::new(self.sink.clone(), self.status.clone(), tables, timeout)
    }

    /// What is wrong now. Meanwhile the entries concerned live `max_lag` at most. In a fleet, only the
    /// node that reads the slot knows the causes; the others know the effects.
    pub fn problems(&self) -> Vec<Problem> {
        self.status.borrow().problems(&self.sink)
    }

    /// Which tables' writes reach more entries than they need to. Only the node that reads the slot
    /// knows, and only once it has connected.
    pub fn advice(&self) -> Vec<Advice> {
        self.status.borrow().advice.clone()
    }
}

impl AsRef<Sink> for Feed {
    fn as_ref(&self) -> &Sink {
        &self.sink
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.settings.borrow();
        f.debug_struct("Feed")
            .field("publication", &settings.publication)
            .field("tables", &settings.tables.iter().map(|table| table.name).collect::<Vec<_>>())
            .field("max_lag", &self.sink.max_lag())
            .finish_non_exhaustive()
    }
}

#[test]
fn the_thread_ends_once_nothing_has_the_feed() {
    // Without a cache it does not connect.
    let status = Feed::open("postgres://nobody@127.0.0.1/none").unwrap().status;
    let deadline = std::time::Instant::now() + Duration::from_secs(60);
    while status.has_changed().is_ok() {
        assert!(std::time::Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(10));
    }
}
