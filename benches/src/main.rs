//! Measures `#[cacheable]` beside other caches and prints one Markdown table.

mod groups;
mod harness;
mod report;
mod repos;
mod settings;
mod soak;

use std::error::Error;
use std::fs;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use report::{chart, table};
use settings::{Settings, Task};

fn main() -> ExitCode {
    match run(&Settings::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(why) => {
            eprintln!("error: {why}");
            ExitCode::FAILURE
        }
    }
}

fn run(settings: &Settings) -> Result<(), Box<dyn Error>> {
    match &settings.task {
        None => compare(settings)?,
        Some(Task::Soak { seconds }) => {
            table::print(soak::run(Duration::from_secs(*seconds))?, false);
        }
        Some(Task::Nest { nesting, library }) => groups::nest(*nesting, library),
        Some(Task::Stampede { url }) => groups::join_stampede(url),
    }
    Ok(())
}

fn compare(settings: &Settings) -> Result<(), String> {
    let cases = settings.select(groups::CASES)?;
    if settings.list {
        cases.iter().for_each(|(name, _)| println!("{name}"));
        return Ok(());
    }
    let rows = table::print(cases.iter().flat_map(|(_, run)| run(settings)), settings.quick);
    if let Some(path) = &settings.chart {
        let chart = chart::draw(&rows).ok_or("the chart needs the `hit/` cases to run")?;
        fs::write(path, chart).map_err(|why| format!("cannot write {}: {why}", path.display()))?;
    }
    Ok(())
}
