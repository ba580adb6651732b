//! The only writer of one shop. It knows when the shop last changed, and so what each read must say.

use std::collections::VecDeque;
use std::io;
use std::net::Shutdown;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::traffic::{Traffic, Write};
use super::{MAX_LAG, World};
use crate::support::{PATIENCE, Reply, Shop};

/// How many paths are read over and over, so that they are cached when a write comes.
const HOT_PATHS: usize = 24;
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub struct Owner<'a> {
    world: &'a World,
    index: usize,
    traffic: Traffic,
    /// For each instance, until when it may not have heard of the last write.
    excused_until: Vec<Option<Instant>>,
    /// For each instance, its `stale_hits` when last asked.
    stale_hits: Vec<u64>,
    history: VecDeque<String>,
}

impl<'a> Owner<'a> {
    pub fn new(world: &'a World, index: usize, traffic: Traffic) -> Self {
        let nodes = world.cached.len();
        let (excused_until, stale_hits) = (vec![None; nodes], vec![0; nodes]);
        Self { world, index, traffic, excused_until, stale_hits, history: VecDeque::new() }
    }

    pub fn step(&mut self) {
        self.write();
        // The other rounds show that a write arrives by itself.
        if self.traffic.rng.u8(..4) > 0 {
            self.catch_up();
        }
        self.traffic.survey(|path| answer(&self.world.uncached, path).1);

        let mut hot = self.world.hot_paths[self.index].lock().unwrap();
        hot.extend([self.traffic.read(), self.traffic.read()]);
        let excess = hot.len().saturating_sub(HOT_PATHS);
        hot.drain(..excess);
        let paths = self.traffic.rng.choose_multiple(hot.iter().cloned(), HOT_PATHS / 2);
        drop(hot);

        // Those that have no excuse go first, while a late message would still show.
        let mut nodes: Vec<_> = (0..self.world.cached.len()).collect();
        nodes.sort_by_key(|&node| self.excused_until[node]);
        for path in paths {
            let (_, truth) = answer(&self.world.uncached, &path);
            nodes.iter().for_each(|&node| self.compare(node, &path, &truth));
        }
    }

    fn write(&mut self) {
        let (world, write) = (self.world, self.traffic.write());
        let node = self.traffic.rng.usize(..world.cached.len());
        let has_feed = world.postgres.is_some();
        let how = match self.traffic.rng.u8(..10) {
            0 | 1 if has_feed => {
                // A broken constraint is part of the traffic.
                world.psql(&format!(
                    "DO $$ BEGIN {}; EXCEPTION WHEN integrity_constraint_violation THEN END $$",
                    write.sql
                ));
                world.tally.psql_writes.fetch_add(1, Relaxed);
                self.changed();
                "psql".to_owned()
            }
            2 | 3 => {
                let began = Instant::now();
                self.hang_up(&world.cached[node], &write);
                world.tally.hang_ups.fetch_add(1, Relaxed);
                world.wait_for_commits();
                // What was loaded before a commit in doubt lives as long as the doubt had lasted.
                sleep(if has_feed { Duration::ZERO } else { began.elapsed() + CLOCK_TICK });
                self.changed();
                format!("hung up on {node}")
            }
            _ => {
                let status = world.cached[node].send(write.method, &write.path, &write.body).status;
                match status {
                    200..300 => {
                        let earlier = self.excused_until[node];
                        self.changed();
                        // With a feed, the instance has also heard of all that came before.
                        self.excused_until[node] = earlier.filter(|_| !has_feed);
                        world.tally.writes.fetch_add(1, Relaxed);
                    }
                    400..500 => {}
                    _ => {
                        world.wait_for_commits();
                        self.changed();
                    }
                }
                format!("{status} from {node}")
            }
        };
        self.history.push_back(format!("{:?} {how}: {write:?}", world.started.elapsed()));
        self.history.drain(..self.history.len().saturating_sub(8));
    }

    /// Takes away the excuses, or settling would mend a missed write before they had run out.
    fn catch_up(&mut self) {
        // The first pass has each instance send its writes.
        let mut twice = self.world.cached.iter().chain(&self.world.cached);
        if twice.all(|shop| shop.send("POST", "/catch-up", &Value::Null).status == 204) {
            self.excused_until.fill(None);
        }
    }

    fn changed(&mut self) {
        self.excused_until.fill(Some(Instant::now() + MAX_LAG));
    }

    /// Returns once the instance has dropped the request or finished it.
    fn hang_up(&mut self, shop: &Shop, write: &Write) {
        let mut stream = shop.begin(write.method, &write.path, &write.body);
        sleep(Duration::from_micros(1 << self.traffic.rng.u32(8..16)));
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // The instance may reset the connection, which is as good as closing it.
        _ = stream.shutdown(Shutdown::Write);
        _ = io::copy(&mut stream, &mut io::sink());
    }

    /// Nothing is written until the instance agrees, so a later write cannot hide a wrong answer.
    fn compare(&mut self, node: usize, path: &str, truth: &Reply) {
        let (shop, tally) = (&self.world.cached[node], &self.world.tally);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let (asked_at, reply) = answer(shop, path);
            if reply == *truth {
                let is_strict = self.excused_until[node].is_none();
                tally.comparisons.fetch_add(1, Relaxed);
                tally.without_excuse.fetch_add(is_strict.into(), Relaxed);
                return;
            }
            // An instance that has not heard of the write may also answer an outage with `stale`.
            let is_excused = self.excused_until[node].is_some_and(|until| {
                asked_at < until || (asked_at < deadline && self.has_served_stale(node))
            });
            assert!(
                is_excused,
                "at {:?} instance {node} answered {path} with\n{reply:?}, not\n{truth:?}, after {:#?}",
                self.world.started.elapsed(),
                self.history
            );
            tally.late_answers.fetch_add(1, Relaxed);
            sleep(Duration::from_millis(10));
        }
    }

    fn has_served_stale(&mut self, node: usize) -> bool {
        let now = self.world.cached[node].metric("stale_hits_total");
        std::mem::replace(&mut self.stale_hits[node], now) < now
    }
}

/// The first reply that is not "unavailable", and when it was asked for.
fn answer(shop: &Shop, path: &str) -> (Instant, Reply) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let (asked_at, reply) = (Instant::now(), shop.get(path));
        if reply.status != 503 {
            return (asked_at, reply);
        }
        assert!(asked_at < deadline, "{path} stays unavailable: {reply:?}");
        sleep(Duration::from_millis(20));
    }
}
