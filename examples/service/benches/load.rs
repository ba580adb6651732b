//! Runs `wrk` against one instance over PostgreSQL and its feed, on loopback, with the cache off and on.
//!
//! Each run starts new servers, so its cache starts cold, and stops them afterwards.

#[path = "../tests/support/mod.rs"]
mod support;

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use support::{RedisServer, Shop, counting_postgres, product_queries};

const CONNECTIONS: u32 = 64;
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/load.lua");

#[derive(Clone, Copy, PartialEq)]
enum Caching {
    Off,
    Local,
    WithRedis,
}

fn main() -> Result<()> {
    let seconds = env::args().skip(1).find(|argument| argument != "--bench");
    let seconds = seconds.map_or(Some(10), |seconds| seconds.parse().ok());
    let seconds = seconds.filter(|seconds| (1..=600).contains(seconds));
    let seconds = seconds.context("give the seconds for each run, from 1 to 600")?;

    println!(
        "{seconds} s a run, {CONNECTIONS} connections, 1% writes, half of the reads for absent ids\n"
    );
    println!(
        "| Cache      | Requests | Requests/s | p50 ms | p99 ms | Failed | PostgreSQL queries | Redis connections |"
    );
    println!(
        "|------------|---------:|-----------:|-------:|-------:|-------:|-------------------:|------------------:|"
    );
    run("off", Caching::Off, seconds)?;
    run("on", Caching::Local, seconds)?;
    run("on, Redis", Caching::WithRedis, seconds)
}

fn run(label: &str, caching: Caching, seconds: u32) -> Result<()> {
    let (postgres, redis) = (counting_postgres(), RedisServer::start());
    let (database_url, redis_url) = (postgres.url(), redis.url());
    let connections_before = connections_accepted(&redis);
    let shop = Shop::start(&[
        ("DATABASE_URL", &database_url),
        match caching {
            Caching::Off => ("CACHE", "off"),
            Caching::Local => ("CACHE", "on"),
            Caching::WithRedis => ("REDIS_URL", &redis_url),
        },
    ]);
    if caching != Caching::Off {
        shop.wait_for_guards();
    }

    let [requests, micros, p50, p99, failed] = wrk(shop.url(), seconds)?;
    let rate = requests * 1_000_000 / micros;
    let [p50, p99] = [p50, p99].map(|micros| micros as f64 / 1000.0);
    let queries = product_queries(&postgres);
    // Asking opens a connection too.
    let connections = connections_accepted(&redis) - connections_before - 1;
    println!(
        "| {label:<10} | {requests:>8} | {rate:>10} | {p50:>6.2} | {p99:>6.2} | {failed:>6} \
         | {queries:>18} | {connections:>17} |"
    );
    Ok(())
}

/// The figures that the script's `done` prints.
fn wrk(url: &str, seconds: u32) -> Result<[u64; 5]> {
    let output = Command::new("wrk")
        .args(["--threads=1", "--script", SCRIPT])
        .args([&format!("--connections={CONNECTIONS}"), &format!("--duration={seconds}s"), url])
        .output()
        .context("cannot run wrk; install it")?;
    ensure!(output.status.success(), "wrk failed: {}", String::from_utf8_lossy(&output.stderr));
    let report = String::from_utf8_lossy(&output.stdout);
    let figures = report.lines().find_map(|line| {
        let figures = line.strip_prefix("result ")?.split(' ').map(|figure| figure.parse().ok());
        figures.collect::<Option<Vec<u64>>>()?.try_into().ok()
    });
    figures.with_context(|| format!("wrk printed no result:\n{report}"))
}

/// Every connection since the server started, so that reconnecting would show.
fn connections_accepted(redis: &RedisServer) -> u64 {
    let info: redis::InfoDict = redis.run(&["INFO", "stats"]);
    info.get("total_connections_received").expect("Redis counts its connections")
}
