//! Plays six kinds of trouble against SQLite, and prints how many queries got through.
//!
//! `cargo run --release -p cacheable-examples --example demo`

mod blog;
mod chart;
mod database;
mod scenarios;
mod users;

fn main() -> users::Result<()> {
    println!("Queries that reached SQLite. Expiry runs on a simulated clock, with ttl = \"1m\".");
    for scenario in scenarios::ALL {
        print!("\n{}", scenario()?);
    }
    Ok(())
}

#[test]
fn every_defence_stops_nine_queries_in_ten_and_answers_every_call_right() -> users::Result<()> {
    for scenario in scenarios::ALL {
        let chart = scenario()?;
        let [uncached, .., defended] = &chart.rows[..] else { panic!("too few rows: {chart}") };
        assert!(defended.queries * 10 < uncached.queries, "{chart}");
        assert!(defended.right.is_none_or(|share| share == 1.0), "{chart}");
    }
    Ok(())
}
