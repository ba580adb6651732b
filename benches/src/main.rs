//! Measures `#[cacheable]` beside other caches and prints one Markdown table.

mod groups;
mod harness;
mod report;
mod repos;
mod settings;

use std::error::Error;
use std::fs;

use clap::Parser;

use settings::Settings;

fn main() -> Result<(), Box<dyn Error>> {
    let settings = Settings::parse();
    let cases = settings.select(groups::CASES)?;
    if settings.list {
        cases.iter().for_each(|(name, _)| println!("{name}"));
        return Ok(());
    }

    let mut rows = Vec::new();
    println!("{}", report::table::head());
    for (_, run) in cases {
        for row in run(&settings) {
            println!("{}", report::table::line(&row));
            rows.push(row);
        }
    }
    println!("\n{}", report::table::foot(&rows, settings.quick));

    if let Some(path) = &settings.chart {
        let chart = report::chart::draw(&rows).ok_or("the chart needs the `hit/` cases to run")?;
        fs::write(path, chart).map_err(|why| format!("cannot write {}: {why}", path.display()))?;
    }
    Ok(())
}
