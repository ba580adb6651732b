//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};

use crate::groups::{Case, Nesting, Traces};

/// Measures #[cacheable] beside other caches and prints one Markdown table.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Settings {
    #[command(subcommand)]
    pub task: Option<Task>,
    /// Run only the cases whose name contains one of these
    filters: Vec<String>,
    /// Print the names of the cases instead of running them
    #[arg(long)]
    pub list: bool,
    /// Short rounds and smaller sizes: shows that the cases work, not how fast they are
    #[arg(long)]
    pub quick: bool,
    /// Also replay each `.txt` or `.txt.gz` file in this folder: one integer key a line
    #[arg(long, value_name = "DIR", value_parser = Traces::read)]
    pub traces: Option<Traces>,
    /// Draw the hit rows as an SVG bar chart
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Task {
    /// Instead of the cases: a long mixed load, watching memory, threads and connections
    Soak {
        #[arg(default_value_t = 600, value_parser = clap::value_parser!(u64).range(20..=86_400))]
        seconds: u64,
    },
    // The parts of cases that run in a process of their own.
    #[command(hide = true)]
    Nest { nesting: Nesting, library: String },
    #[command(hide = true)]
    Stampede { url: String },
}

impl Settings {
    pub fn select(&self, cases: &[Case]) -> Result<Vec<Case>, String> {
        let is_known = |filter: &str| cases.iter().any(|(name, _)| name.contains(filter));
        if let Some(unknown) = self.filters.iter().find(|filter| !is_known(filter)) {
            return Err(format!("no case has `{unknown}` in its name; `--list` prints the names"));
        }
        let is_wanted = |(name, _): &Case| {
            self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
        };
        Ok(cases.iter().copied().filter(is_wanted).collect())
    }

    /// `full`, or `quick` in a quick run.
    pub fn pick<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    pub fn rounds(&self) -> usize {
        self.pick(9, 3)
    }

    /// How long each contender runs in one round.
    pub fn turn(&self) -> Duration {
        Duration::from_millis(self.pick(40, 5))
    }
}
