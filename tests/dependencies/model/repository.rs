//! One method of each kind. Every value is the list of the queries behind it, with their rows.

use std::cell::Cell;
use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use cacheable_runtime::{Cache, ManualClock, Table, cache_evict, cache_transaction, cacheable};
use fastrand::Rng;
use futures::future::{join, poll_fn};

use super::database::{Database, Filter, Query, Row, State, VALUES, matches, random_filter};
use crate::support::Calls;

#[derive(Table)]
#[table(name = "left", by(a, b, c))]
struct Left {
    a: u8,
    b: u8,
    c: u8,
}

#[derive(Table)]
#[table(name = "right", by(a, b, c))]
struct Right {
    a: u8,
    b: u8,
    c: u8,
}

type Answers = Vec<(Query, Vec<Row>)>;

#[derive(Clone, Copy)]
enum Change {
    /// Deletes the rows that match, or else gives them a new payload.
    Update(usize, Filter, bool),
    /// Sets the second column of the row that has this first one.
    Move(u8, u8),
    Upsert(usize, [u8; 3]),
    Set(u8),
    Reset,
}

#[derive(Clone)]
pub struct Repository {
    pub cache: Cache,
    /// Some of the reads are in a cache of their own.
    other: Cache,
    pub clock: ManualClock,
    pub comparisons: Calls,
    database: Arc<Database>,
    tenant: u8,
    language: u8,
    /// What a transaction sees in place of the database.
    uncommitted: Option<Arc<State>>,
}

async fn pause() {
    let mut has_paused = false;
    poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

#[cacheable(capacity = 40)]
impl Repository {
    pub fn new(seed: u64) -> Self {
        let clock = ManualClock::new();
        // Without settling, nothing hides an entry that a write has missed.
        let settle = Duration::from_secs(seed % 4 / 3);
        let [cache, other] =
            [(); 2].map(|()| Cache::builder().clock(clock.clone()).settle(settle).build());
        let (comparisons, database) = (Calls::default(), Arc::new(Database::new()));
        Self {
            cache,
            other,
            clock,
            comparisons,
            database,
            tenant: 0,
            language: 0,
            uncommitted: None,
        }
    }

    pub fn as_seen_by(&self, random: &mut Rng) -> Self {
        Self { tenant: random.u8(..2), language: random.u8(..2), ..self.clone() }
    }

    async fn query(&self, query: Query) -> Answers {
        pause().await;
        let rows = match &self.uncommitted {
            Some(state) => state.answer(query),
            None => self.database.now(|state| state.answer(query)),
        };
        pause().await;
        vec![(query, rows)]
    }

    #[cacheable(reads(Left { a: filter[0], b: filter[1], c: filter[2] }))]
    async fn left(&self, filter: Filter) -> Answers {
        self.query(Query::Rows(0, filter)).await
    }

    #[cacheable(reads(Right { a: filter[0], b: filter[1], c: filter[2] }), lock = false)]
    async fn right(&self, filter: Filter) -> Answers {
        self.query(Query::Rows(1, filter)).await
    }

    /// The lookup is unique, so its row's other columns can narrow it.
    #[cacheable(reads(Left { a, c: |answers| answers[0].1.first().map(|row| row.0[2]) }))]
    async fn unique(&self, a: u8) -> Answers {
        self.query(Query::Rows(0, [Some(a), None, None])).await
    }

    #[cacheable(batch = unique)]
    async fn several(&self, keys: &[u8]) -> HashMap<u8, Answers> {
        let mut all = HashMap::new();
        for &a in keys {
            all.insert(a, self.query(Query::Rows(0, [Some(a), None, None])).await);
        }
        all
    }

    #[cacheable]
    async fn silent(&self, table: usize) -> Answers {
        self.query(Query::Rows(table, [None; 3])).await
    }

    #[cacheable(tenant = self.tenant, key(language: u8 = self.language), reads())]
    async fn setting(&self, key: u8) -> Answers {
        self.query(Query::Setting(self.tenant, key)).await
    }

    #[cacheable(tenant = self.tenant)]
    async fn page(&self, seed: u64, depth: u8) -> Answers {
        let mut random = Rng::with_seed(seed);
        let (first, second) =
            join(self.read(random.fork(), depth), self.read(random.fork(), depth)).await;
        [first, second].concat()
    }

    #[cacheable(tenant = self.tenant, cache = self.other)]
    async fn elsewhere(&self, seed: u64, depth: u8) -> Answers {
        self.read(Rng::with_seed(seed), depth).await
    }

    fn read(&self, mut random: Rng, depth: u8) -> Pin<Box<dyn Future<Output = Answers> + '_>> {
        let (filter, value) = (random_filter(&mut random), random.u8(..VALUES));
        Box::pin(async move {
            match random.u8(..if depth == 0 { 11 } else { 20 }) {
                0..2 => self.left(filter).await,
                2..4 => self.right(filter).await,
                4..6 => self.unique(value).await,
                6 => self
                    .several(&[value, random.u8(..VALUES)])
                    .await
                    .into_values()
                    .flatten()
                    .collect(),
                7 => self.silent(random.usize(..2)).await,
                8..11 => self.setting(value).await,
                11..18 => self.page(random.u64(..6), depth - 1).await,
                _ => self.elsewhere(random.u64(..4), depth - 1).await,
            }
        })
    }

    pub async fn read_and_compare(self, random: Rng) {
        let since = self.database.oldest_allowed();
        for (query, rows) in self.read(random, 3).await {
            assert!(self.database.has_answered(query, &rows, since), "{query:?} gave {rows:?}");
            assert!(!matches!(query, Query::Setting(tenant, _) if tenant != self.tenant));
            self.comparisons.record();
        }
    }

    pub async fn write_something(self, mut random: Rng) {
        /// A cancelled write counts as returned once all that is inside it has been dropped.
        struct Acknowledge<'a>(&'a Database, Cell<Option<usize>>);

        impl Drop for Acknowledge<'_> {
            fn drop(&mut self) {
                self.1.get().into_iter().for_each(|commit| self.0.acknowledge(commit));
            }
        }

        let (acknowledge, payload) = (Acknowledge(&self.database, Cell::new(None)), random.u32(..));
        let changes: Vec<_> =
            (0..random.usize(1..4)).map(|_| Change::random(&mut random)).collect();
        let apply =
            |state: &mut State| changes.iter().for_each(|it| it.apply(state, self.tenant, payload));
        let commit = async {
            pause().await;
            acknowledge.1.set(Some(self.database.commit(apply)));
            pause().await;
        };
        match changes[..] {
            [only] => self.announce(only, Box::pin(commit)).await,
            _ => self.transaction(&changes, random, commit).await,
        }
    }

    #[cache_transaction]
    async fn transaction(
        &self,
        changes: &[Change],
        mut random: Rng,
        commit: impl Future<Output = ()>,
    ) {
        let mut state = self.database.now(State::clone);
        for &change in changes {
            change.apply(&mut state, self.tenant, random.u32(..));
            self.announce(change, Box::pin(pause())).await;
            let inside = Self { uncommitted: Some(Arc::new(state.clone())), ..self.clone() };
            for (query, rows) in inside.read(random.fork(), 1).await {
                assert_eq!(rows, state.answer(query));
                self.comparisons.record();
            }
        }
        if random.u8(..4) > 0 {
            commit.await;
        }
    }

    async fn announce(&self, change: Change, write: Write<'_>) {
        match change {
            Change::Update(0, [a, b, c], _) => self.write_left(a, b, c, write).await,
            Change::Update(_, [a, b, c], _) => self.write_right(a, b, c, write).await,
            Change::Move(a, _) | Change::Upsert(0, [a, ..]) => {
                _ = self.write_returning(a, write).await
            }
            Change::Upsert(_, [a, ..]) => self.write_right(Some(a), None, None, write).await,
            Change::Set(key) => self.write_setting(key, write).await,
            Change::Reset => self.write_settings(write).await,
        }
    }

    #[cache_evict(Left { a, b, c })]
    async fn write_left(&self, a: Option<u8>, b: Option<u8>, c: Option<u8>, write: Write<'_>) {
        write.await;
    }

    #[cache_evict(Right { a, b, c })]
    async fn write_right(&self, a: Option<u8>, b: Option<u8>, c: Option<u8>, write: Write<'_>) {
        write.await;
    }

    #[cache_evict(|keys| for a in keys { Left { a } })]
    async fn write_returning(&self, key: u8, write: Write<'_>) -> Vec<u8> {
        write.await;
        vec![key]
    }

    #[cache_evict(self.setting(key))]
    async fn write_setting(&self, key: u8, write: Write<'_>) {
        write.await;
    }

    #[cache_evict(self.setting(..))]
    async fn write_settings(&self, write: Write<'_>) {
        write.await;
    }
}

type Write<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

impl Change {
    fn random(random: &mut Rng) -> Self {
        let (table, row) = (random.usize(..2), [(); 3].map(|()| random.u8(..VALUES)));
        match random.u8(..12) {
            0..3 => Self::Update(table, random_filter(random), random.u8(..4) == 0),
            3 => Self::Move(row[0], row[1]),
            4..8 => Self::Upsert(table, row),
            8..11 => Self::Set(row[0]),
            _ => Self::Reset,
        }
    }

    fn apply(self, State { tables, settings }: &mut State, tenant: u8, payload: u32) {
        match self {
            Self::Update(table, filter, true) => tables[table].retain(|row| !matches(filter, row)),
            Self::Update(table, filter, false) => {
                tables[table]
                    .iter_mut()
                    .filter(|row| matches(filter, row))
                    .for_each(|row| row.1 = payload);
            }
            Self::Move(a, b) => {
                tables[0].iter_mut().filter(|row| row.0[0] == a).for_each(|row| row.0[1] = b)
            }
            Self::Upsert(table, columns) => {
                tables[table].retain(|row| row.0[0] != columns[0]);
                tables[table].push((columns, payload));
            }
            Self::Set(key) => _ = settings.insert((tenant, key), payload),
            Self::Reset => settings.retain(|&(owner, _), _| owner != tenant),
        }
    }
}
