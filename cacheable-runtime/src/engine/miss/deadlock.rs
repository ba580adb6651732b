//! Finds waits that could never end, in a graph of which loads are waiting for what.
//!
//! A call that waits holds up every load that it is nested in. Only such calls are in the graph,
//! since no other can close a cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::nesting;
use crate::limits::{HeldPermits, Limits, PermitSource};
use crate::shard::{LoaderId, WaitQueue};

/// By the load that is held up, then by the number of the wait.
static GRAPH: Mutex<Graph> = Mutex::new(Graph { edges: BTreeMap::new(), issued: 0 });

struct Graph {
    edges: BTreeMap<(LoaderId, u64), Awaited>,
    issued: u64,
}

#[derive(Clone)]
enum Awaited {
    Flight(Arc<WaitQueue>),
    Permit(PermitSource),
}

/// One call's edges, until it is dropped.
pub(super) struct Wait {
    awaited: Awaited,
    held_up: Vec<LoaderId>,
    /// Those of the loads that are held up.
    permits: HeldPermits,
    number: u64,
}

pub(super) struct Cycle;

impl Wait {
    /// Fails if a leader of the flight is held up by this very wait, however indirectly.
    pub fn begin(flight: &Arc<WaitQueue>) -> Result<Self, Cycle> {
        let mut wait = Self::record(Awaited::Flight(Arc::clone(flight)));
        if wait.held_up.is_empty() {
            return Ok(wait);
        }
        wait.permits = HeldPermits::of_running_code();
        // The edges are in before the search, so of two waits that close a cycle, one sees it.
        match wait.reaches(|leader, _| wait.held_up.contains(&leader)) {
            true => Err(Cycle),
            false => Ok(wait),
        }
    }

    pub fn for_permit(limits: &Limits) -> Self {
        Self::record(Awaited::Permit(limits.source()))
    }

    fn record(awaited: Awaited) -> Self {
        let mut wait = Self {
            awaited,
            held_up: nesting::enclosing(),
            permits: HeldPermits::default(),
            number: 0,
        };
        if !wait.held_up.is_empty() {
            let mut graph = GRAPH.lock();
            graph.issued += 1;
            wait.number = graph.issued;
            let edges =
                wait.held_up.iter().map(|&load| ((load, wait.number), wait.awaited.clone()));
            graph.edges.extend(edges);
        }
        wait
    }

    pub fn keeps_permits(&self) -> bool {
        !self.permits.is_empty()
    }

    /// Whether a call inside the awaited load is queued for a permit that this wait may be keeping.
    pub fn starves_leader(&self) -> bool {
        self.reaches(|_, edges| {
            edges
                .iter()
                .any(|edge| matches!(edge, Awaited::Permit(it) if self.permits.may_starve(it)))
        })
    }

    /// Visits each load that this wait depends on, with what that is waiting for.
    fn reaches(&self, is_goal: impl Fn(LoaderId, &[Awaited]) -> bool) -> bool {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![self.awaited.clone()]);
        while let Some(awaited) = pending.pop() {
            let Awaited::Flight(flight) = awaited else { continue };
            for leader in flight.leaders().into_iter().filter(|&leader| seen.insert(leader)) {
                let known = pending.len();
                let range = (leader, 0)..=(leader, u64::MAX);
                pending.extend(GRAPH.lock().edges.range(range).map(|(_, edge)| edge.clone()));
                if is_goal(leader, &pending[known..]) {
                    return true;
                }
            }
        }
        false
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if !self.held_up.is_empty() {
            // `awaited` outlives the lock, so these are not the last references.
            let mut graph = GRAPH.lock();
            self.held_up.iter().for_each(|&load| drop(graph.edges.remove(&(load, self.number))));
        }
    }
}
