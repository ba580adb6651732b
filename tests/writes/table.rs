//! A repository over a table of names, to which each topic adds the methods that it needs.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cacheable_runtime::{Cache, ManualClock, cacheable};

use crate::support::Gate;

pub type Rows = HashMap<u64, &'static str>;

pub struct Names {
    pub cache: Cache,
    pub clock: ManualClock,
    /// Holds each async query after it has read its rows. Open at first.
    pub gate: Gate,
    rows: Mutex<Rows>,
    queries: Mutex<Vec<Vec<u64>>>,
    is_down: AtomicBool,
}

#[derive(Debug, PartialEq)]
pub struct Down;

impl Names {
    pub fn new() -> Self {
        let clock = ManualClock::new();
        Self {
            cache: Cache::builder().clock(clock.clone()).build(),
            clock,
            gate: Gate::opened(),
            rows: Mutex::new([(1, "ada"), (2, "bob"), (3, "cy"), (4, "di")].into()),
            queries: Mutex::default(),
            is_down: AtomicBool::new(false),
        }
    }

    pub fn set(&self, id: u64, name: &'static str) {
        self.rows.lock().unwrap().insert(id, name);
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }

    pub fn select(&self, ids: &[u64]) -> Rows {
        let mut sorted = ids.to_vec();
        sorted.sort();
        self.queries.lock().unwrap().push(sorted);
        let rows = self.rows.lock().unwrap();
        ids.iter().filter_map(|id| Some((*id, *rows.get(id)?))).collect()
    }

    pub async fn query(&self, ids: &[u64]) -> Result<Rows, Down> {
        let rows = self.select(ids);
        let answer = if self.is_down.load(SeqCst) { Err(Down) } else { Ok(rows) };
        self.gate.pass().await;
        answer
    }

    /// The ids of each query since this was last called.
    pub fn queries(&self) -> Vec<Vec<u64>> {
        std::mem::take(&mut self.queries.lock().unwrap())
    }

    #[cacheable]
    pub fn name(&self, id: u64) -> Option<&'static str> {
        self.select(&[id]).remove(&id)
    }

    #[cacheable]
    pub async fn by_id(&self, id: u64) -> Result<Option<&'static str>, Down> {
        Ok(self.query(&[id]).await?.remove(&id))
    }

    #[cacheable]
    pub fn id_of(&self, name: &str) -> Option<u64> {
        self.rows.lock().unwrap().iter().find_map(|(id, row)| (*row == name).then_some(*id))
    }
}
