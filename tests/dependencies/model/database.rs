//! A database that remembers every state that it has been in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use fastrand::Rng;

/// How many values a column takes.
pub const VALUES: u8 = 4;

/// The first column is unique.
pub type Row = ([u8; 3], u32);
pub type Filter = [Option<u8>; 3];

pub fn random_filter(random: &mut Rng) -> Filter {
    [(); 3].map(|()| random.bool().then(|| random.u8(..VALUES)))
}

#[derive(Clone, Default)]
pub struct State {
    pub tables: [Vec<Row>; 2],
    /// By tenant and key.
    pub settings: BTreeMap<(u8, u8), u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Query {
    Rows(usize, Filter),
    Setting(u8, u8),
}

pub fn matches(filter: Filter, row: &Row) -> bool {
    filter.into_iter().zip(row.0).all(|(wanted, value)| wanted.is_none_or(|it| it == value))
}

impl State {
    pub fn answer(&self, query: Query) -> Vec<Row> {
        match query {
            Query::Rows(table, filter) => {
                self.tables[table].iter().copied().filter(|row| matches(filter, row)).collect()
            }
            Query::Setting(tenant, key) => {
                Vec::from_iter(self.settings.get(&(tenant, key)).map(|&it| ([key; 3], it)))
            }
        }
    }
}

pub struct Database(Mutex<History>);

struct History {
    states: Vec<State>,
    /// The commits whose callers have not returned, of which the cache need not know yet.
    unacknowledged: BTreeSet<usize>,
}

impl Database {
    pub fn new() -> Self {
        Self(Mutex::new(History {
            states: vec![State::default()],
            unacknowledged: BTreeSet::new(),
        }))
    }

    pub fn now<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        look(self.0.lock().unwrap().states.last().unwrap())
    }

    /// Returns the number of the new state.
    pub fn commit(&self, change: impl FnOnce(&mut State)) -> usize {
        let History { states, unacknowledged } = &mut *self.0.lock().unwrap();
        let mut state = states.last().unwrap().clone();
        change(&mut state);
        unacknowledged.insert(states.len());
        states.push(state);
        states.len() - 1
    }

    pub fn acknowledge(&self, commit: usize) {
        self.0.lock().unwrap().unacknowledged.remove(&commit);
    }

    /// The oldest state that a call which starts now may see.
    pub fn oldest_allowed(&self) -> usize {
        let history = self.0.lock().unwrap();
        history.unacknowledged.first().unwrap_or(&history.states.len()) - 1
    }

    pub fn has_answered(&self, query: Query, rows: &[Row], since: usize) -> bool {
        self.0.lock().unwrap().states[since..].iter().any(|state| state.answer(query) == rows)
    }
}
