//! Three processes read and write one versioned table while Redis is abused.
//!
//! Three things must hold throughout:
//! - no read is older than a write that had returned in the same process;
//! - no read from Redis is older than a write that any process had seen confirmed;
//! - once the writes stop and the messages arrive, every process reads every row's last version.
//!
//! `CACHEABLE_REDIS_STRESS_OPERATIONS` sets how many each thread makes in each round.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use cacheable_runtime::{cache_evict, cache_transaction, cacheable};

use crate::support::process::{Process, in_each_process};
use crate::support::proxy::Proxy;
use crate::support::*;

const ROWS: u32 = 12;
const THREADS: u64 = 3;

fn operations_per_thread() -> u64 {
    std::env::var("CACHEABLE_REDIS_STRESS_OPERATIONS").map_or(200, |count| count.parse().unwrap())
}

thread_local!(static VIEWER: Cell<u32> = const { Cell::new(0) });

impl Node {
    fn view(&self, viewer: u32, id: u32) -> Option<u32> {
        VIEWER.set(viewer);
        self.viewed(id)
    }

    /// Kept only in Redis.
    #[cacheable(remote = "viewed",
        reads(Row { id }), tenant = 7, key(viewer: u32 = VIEWER.get()), local_ttl = "0s", lock = false)]
    fn viewed(&self, id: u32) -> Option<u32> {
        self.table.read(id)
    }

    /// What is built on these is left for the cache to work out.
    #[cache_evict(self.row(id), self.direct(id), self.found(id), self.viewed(id))]
    fn save_by_calls(&self, id: u32) -> u32 {
        self.table.write(id)
    }

    #[cache_transaction]
    fn save_in_a_transaction(&self, id: u32) -> u32 {
        self.cache.clear_tenant(7);
        self.change(id);
        self.page(id);
        self.save_by_calls(id)
    }

    fn save_in_any_way(&self, id: u32, way: u8) -> u32 {
        match way {
            0 => self.change(id),
            1 => self.save_in_a_transaction(id),
            _ => self.save_by_calls(id),
        }
    }
}

fn version_in(label: Option<String>) -> Option<u32> {
    label?.strip_prefix('v')?.parse().ok()
}

/// Makes one random operation, and returns whether it saw a version that it must not.
fn operate(node: &Node, written: &[AtomicU32], random: &mut fastrand::Rng) -> bool {
    let id = random.u32(1..=ROWS);
    let floor = Some(written[id as usize].load(SeqCst));
    let kind = random.u32(..100);
    let is_stale = match kind {
        0..8 => {
            let version = node.save_in_any_way(id, random.u8(..4));
            written[id as usize].fetch_max(version, SeqCst);
            if node.cache.flush().wait().is_ok() {
                node.table.confirm(id, version);
            }
            false
        }
        8 => {
            node.row_cache().clear();
            false
        }
        9..35 => {
            let floor = floor.max(node.table.confirmed(id));
            node.direct(id).unwrap() < floor
        }
        35..55 => version_in(node.label(id).unwrap()) < floor,
        65..75 => node.page(id) < floor,
        75..85 => {
            let floor = floor.max(node.table.confirmed(id));
            node.view(random.u32(..2), id) < floor
        }
        55..65 => node.rows(&[random.u32(1..=ROWS), id]).unwrap().remove(&id) < floor,
        _ => node.get(id) < floor,
    };
    if is_stale {
        eprintln!("operation {kind} read an old version of row {id}");
    }
    is_stale
}

fn obey(node: &Node, order: &str) -> String {
    let violations = match order {
        "flush" => {
            node.hear_from(node);
            0
        }
        "compare" => {
            node.catch_up();
            let is_stale = |&id: &u32| {
                let label = version_in(node.label(id).unwrap());
                let (direct, view) = (node.direct(id).unwrap(), node.view(1, id));
                [node.get(id), direct, label, node.page(id), view] != [node.table.read(id); 5]
            };
            (1..=ROWS).filter(is_stale).count()
        }
        seed => {
            let seed: u64 = seed.parse().unwrap();
            let written = &[const { AtomicU32::new(0) }; ROWS as usize + 1];
            thread::scope(|scope| {
                let start = |thread| {
                    let mut random = fastrand::Rng::with_seed(seed * THREADS + thread);
                    let operations = 0..operations_per_thread();
                    scope.spawn(move || {
                        operations.filter(|_| operate(node, written, &mut random)).count()
                    })
                };
                let threads: Vec<_> = (0..THREADS).map(start).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).sum()
            })
        }
    };
    violations.to_string()
}

struct Stress {
    table: Table,
    processes: [Process; 3],
    rounds: u64,
}

impl Stress {
    fn start(urls: [String; 3]) -> Self {
        let table = Table::new();
        Self { processes: urls.map(|url| Process::start(&url, &table)), table, rounds: 0 }
    }

    /// Runs `fault` in the midst of a round. It is given a way to let more writes happen.
    fn round(&mut self, name: &str, fault: impl FnOnce(&dyn Fn())) {
        let versions = || (1..=ROWS).filter_map(|id| self.table.read(id)).sum::<u32>();
        let more_writes = || {
            let before = versions();
            eventually("more is written", || versions() >= before + 20);
        };
        self.rounds += 1;
        let mut seeds = self.rounds * 1_000_000..;
        let mut operations = 0;
        let mut violations = 0;
        let processes = &mut self.processes;
        let mut tell_all = |order: &mut dyn FnMut() -> String| {
            processes.iter_mut().for_each(|process| process.order(&order()));
            violations +=
                processes.iter_mut().map(|p| p.answer().parse::<u32>().unwrap()).sum::<u32>();
        };
        thread::scope(|scope| {
            // The load goes on until the fault is over.
            let (_running, over) = std::sync::mpsc::channel::<()>();
            let (tell_all, operations) = (&mut tell_all, &mut operations);
            scope.spawn(move || {
                while over.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
                    tell_all(&mut || seeds.next().unwrap().to_string());
                    *operations += 3 * THREADS * operations_per_thread();
                }
            });
            more_writes();
            fault(&more_writes);
            more_writes();
        });
        tell_all(&mut || "flush".into());
        tell_all(&mut || "compare".into());
        println!("{name}: {operations} operations, {violations} violations");
        assert_eq!(violations, 0, "{name}");
    }
}

#[test]
fn no_read_is_stale_whatever_happens_to_one_server() {
    in_each_process(obey);
    let mut server = RedisServer::start();
    let proxy = Proxy::to(server.port());
    let mut stress = Stress::start([server.url(), server.url(), proxy.url()]);
    stress.round("no fault", |_| {});
    stress.round("flushed", |_| server.run(&["FLUSHALL"]));
    stress.round("killed and restarted empty", |more_writes| {
        server.kill();
        more_writes();
        server.restart();
    });
    stress.round("frozen", |more_writes| {
        server.freeze();
        more_writes();
        server.thaw();
    });
    stress.round("out of memory", |more_writes| {
        server.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
        more_writes();
        server.run(&["CONFIG", "SET", "maxmemory", "0"])
    });
    stress.round("one node cut off", |more_writes| {
        proxy.cut();
        more_writes();
        proxy.restore();
    });
    stress.round("keys evicted", |more_writes| {
        for _ in 0..5 {
            for _ in 0..10 {
                if let Some(key) = server.run::<Option<String>>(&["RANDOMKEY"]) {
                    server.run::<()>(&["DEL", &key]);
                }
            }
            more_writes();
        }
    });
}

#[test]
fn no_read_is_stale_while_a_cluster_moves_slots() {
    in_each_process(obey);
    let cluster = RedisCluster::start();
    let mut stress = Stress::start([(); 3].map(|()| cluster.url()));
    stress.round("slots moved", |more_writes| {
        let keys = ["row:1", "label:2", "direct:3", "page:4", "#writes{cacheable}"];
        for key in keys {
            cluster.move_slot_of(&format!("shop:{key}"), more_writes);
        }
    });
}

#[test]
fn no_read_is_stale_through_a_sentinel_failover() {
    in_each_process(obey);
    let mut group = RedisSentinel::start();
    let mut stress = Stress::start([(); 3].map(|()| group.url()));
    stress.round("master killed", |more_writes| {
        // Redis may lose what its replica has not been sent, and `ttl` is then the bound.
        group.master.run::<()>(&["CLIENT", "PAUSE", "60000", "WRITE"]);
        let offset = |server: &RedisServer| {
            let info: String = server.run(&["INFO", "replication"]);
            info.lines()
                .find_map(|line| line.strip_prefix("master_repl_offset:")?.parse::<u64>().ok())
        };
        let sent = offset(&group.master);
        eventually("the replica has it all", || offset(&group.replica) >= sent);
        more_writes();
        group.master.kill();
        eventually("all have moved", || {
            let clients = group.replica.try_run::<String>(&["CLIENT", "LIST"]);
            clients.is_ok_and(|clients| clients.matches("cmd=xread").count() == 3)
        });
    });
}
