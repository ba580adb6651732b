//! A node of each library on one Redis server. Calls run as tasks of a runtime, as in a service.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use tokio::runtime::Runtime;

use super::nodes::{Node, loads, nodes};
use crate::harness::redis_server::RedisServer;
use crate::harness::{Runner, race, runtime};
use crate::report::{Figures, Who};
use crate::settings::Settings;

pub struct Fleet {
    members: Vec<Member>,
    runtime: Runtime,
    _server: RedisServer,
}

struct Member {
    who: Who,
    node: Arc<dyn Node>,
    /// Only moves on through the stream, so that no node is timed on requests it has just seen.
    place: AtomicUsize,
}

impl Fleet {
    /// Redis holds the first `rows` rows, and each node has room for `local` of them.
    pub fn holding(rows: u64, local: u64) -> Self {
        let (server, runtime) = (RedisServer::start(), runtime());
        let nodes = runtime.block_on(nodes(&server.url(), local)).into_iter();
        let members = nodes.map(|(who, node)| Member { who, node, place: 0.into() }).collect();
        let fleet = Self { members, runtime, _server: server };
        fleet.warm(&(0..rows).collect(), rows as usize);
        fleet
    }

    pub fn warm(&self, stream: &Arc<[u64]>, calls: usize) {
        self.members.iter().for_each(|member| self.serve(member, stream, calls, 64));
    }

    /// The time that passes per call.
    pub fn race(&self, settings: &Settings, stream: &Arc<[u64]>, tasks: usize) -> Figures {
        let calls = (tasks * 128).max(512);
        let runners = self.members.iter().map(|member| {
            Runner::each(member.who, move |(): &()| self.serve(member, stream, calls, tasks))
        });
        let loads_before = loads();
        let figures = race(settings, 1, &[()], &runners.collect::<Vec<_>>());
        assert_eq!(loads(), loads_before, "Redis should have held every key");
        figures.into_iter().map(|(who, time)| (who, time / calls as f64)).collect()
    }

    /// Shares the next calls of the endlessly repeated stream among so many tasks.
    fn serve(&self, member: &Member, stream: &Arc<[u64]>, calls: usize, tasks: usize) {
        let first = member.place.fetch_add(calls, Relaxed);
        let (next, end) = (Arc::new(AtomicUsize::new(first)), first + calls);
        let spawn = |_| {
            let (node, stream, next) = (member.node.clone(), stream.clone(), next.clone());
            self.runtime.spawn(async move {
                while let Some(place) = Some(next.fetch_add(1, Relaxed)).filter(|&at| at < end) {
                    black_box(node.get(stream[place % stream.len()]).await);
                }
            })
        };
        let outcomes = self.runtime.block_on(join_all((0..tasks).map(spawn)));
        outcomes.into_iter().for_each(|outcome| outcome.expect("no task panics"));
    }
}
