//! What the feed's thread has found, for the callers of `problems`, `advice` and `catch_up`.

use std::time::Instant;

use cacheable_runtime::feed::{self, Sink};

use crate::catalog::Catalog;
use crate::problem::{Advice, Problem};
use crate::settings::is_same_name;

/// Empty in a process that is not the reader.
#[derive(Default)]
pub(crate) struct Status {
    /// Why there is no stream, and when the attempt to get one began.
    pub failure: Option<(Problem, Instant)>,
    /// Those that the feed was given, but cannot vouch for.
    pub lacking: Vec<(&'static str, Problem)>,
    pub advice: Vec<Advice>,
}

impl Status {
    pub fn streaming(catalog: &Catalog) -> Self {
        let tables = || catalog.tables.iter();
        Self {
            failure: None,
            lacking: tables().filter_map(|it| Some((it.name, it.problem.clone()?))).collect(),
            advice: tables().flat_map(|table| table.advice.clone()).collect(),
        }
    }

    /// One for each cause: the caches' own are left out where they only follow from these.
    pub fn problems(&self, sink: &Sink) -> Vec<Problem> {
        if let Some((failure, _)) = &self.failure {
            return vec![failure.clone()];
        }
        let is_explained = |problem: &feed::Problem| match problem {
            feed::Problem::LacksTable(table) => {
                self.lacking.iter().any(|(name, _)| is_same_name(name, table))
            }
            _ => false,
        };
        let others = sink.problems().into_iter().filter(|it| !is_explained(it)).map(Problem::from);
        self.lacking.iter().map(|(_, problem)| problem.clone()).chain(others).collect()
    }
}
