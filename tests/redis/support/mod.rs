//! A small service to run as several nodes, and the means to break things around it.

pub mod process;
pub mod proxy;
#[path = "../../support/redis_server.rs"]
mod redis_server;
mod table;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};

use cacheable_runtime::{Cache, Redis, cache_evict, cacheable};
pub use redis_server::*;
pub use table::Table;

/// A row that is not in the table.
pub const ABSENT: u32 = 404;

pub const STREAM: &str = "shop:#writes{cacheable}";

/// Gives a busy machine time, in tests that are not about the timeout.
pub fn patient(url: &str) -> String {
    format!("{url}?timeout_ms=20000")
}

/// A Cache in the namespace `shop`, with connections of its own.
pub fn cache(url: &str) -> Cache {
    let redis = Redis::open(url).unwrap();
    Cache::builder().redis(&redis, "shop").build()
}

#[track_caller]
pub fn connected(cache: Cache) -> Cache {
    eventually("the Cache connects", || cache.catch_up().wait().is_ok());
    cache
}

#[track_caller]
pub fn assert_reported(cache: &Cache, text: &str) {
    let problems = cache.redis_problems();
    let found = problems.iter().any(|p| p.to_string().contains(text));
    assert!(found, "no `{text}` in {problems:?}");
}

/// A server, and a table for any number of nodes to share.
pub struct Fleet {
    pub server: RedisServer,
    pub table: Table,
}

impl Fleet {
    pub fn new() -> Self {
        Self { server: RedisServer::start(), table: Table::new() }
    }

    pub fn cache(&self) -> Cache {
        connected(cache(&patient(&self.server.url())))
    }

    pub fn node(&self) -> Node {
        Node::new(self.cache(), self.table.clone())
    }

    /// A node that reaches Redis through a proxy of its own.
    pub fn proxied_node(&self) -> (Node, proxy::Proxy) {
        let proxy = proxy::Proxy::to(self.server.port());
        let node = Node::connected(&patient(&proxy.url()), self.table.clone());
        (node, proxy)
    }

    /// What the key holds: `L` for a lease, `V` for a value, `N` for a null marker.
    pub fn kind(&self, key: &str) -> Option<char> {
        let kind = self.server.try_run::<String>(&["GETRANGE", key, "2", "2"]);
        kind.ok()?.chars().next()
    }

    /// How many times Redis has run a command.
    pub fn calls(&self, command: &str) -> u32 {
        let stats: String = self.server.run(&["INFO", "commandstats"]);
        let count = stats.split_once(&format!("cmdstat_{command}:calls="));
        count.map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
    }

    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys: Vec<String> = self.server.run(&["KEYS", pattern]);
        keys.sort();
        keys
    }

    /// Each message's field names and values, in turn.
    pub fn messages(&self) -> Vec<Vec<Vec<u8>>> {
        let messages: Vec<(String, _)> = self.server.run(&["XRANGE", STREAM, "-", "+"]);
        messages.into_iter().map(|(_, fields)| fields).collect()
    }

    pub fn set_bytes(&self, key: &str, bytes: &[u8], life_in_millis: u64) {
        let mut connection = redis::Client::open(self.server.url()).unwrap();
        let mut set = redis::cmd("SET");
        set.arg(key).arg(bytes).arg("PX").arg(life_in_millis).exec(&mut connection).unwrap();
    }

    /// Fills run in the background.
    #[track_caller]
    pub fn wait_for_fill(&self, key: &str) {
        eventually("Redis is filled", || matches!(self.kind(key), Some('V' | 'N')));
    }
}

pub fn from_hex(text: &str) -> Vec<u8> {
    let byte = |pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap();
    text.replace(' ', "").as_bytes().chunks(2).map(byte).collect()
}

#[derive(cacheable_runtime::Table)]
#[table(name = "rows", by(id))]
#[allow(dead_code)]
pub struct Row {
    pub id: u32,
}

type Hook = Box<dyn FnOnce() -> Result<(), Failed> + Send>;

#[derive(Clone, Debug, PartialEq)]
pub struct Failed;

#[derive(Clone)]
pub struct Node {
    pub cache: Cache,
    pub table: Table,
    loads: Arc<AtomicU32>,
    after_next_read: Arc<Mutex<Option<Hook>>>,
}

impl Node {
    pub fn new(cache: Cache, table: Table) -> Self {
        Self { cache, table, loads: Arc::default(), after_next_read: Arc::default() }
    }

    #[track_caller]
    pub fn connected(url: &str, table: Table) -> Self {
        Self::new(connected(cache(url)), table)
    }

    #[cacheable(remote = "row", null_ttl = "5m", lock_timeout = "2m")]
    pub fn row(&self, id: u32) -> Result<Option<u32>, Failed> {
        self.load(|| self.table.read(id))
    }

    #[cacheable(batch = row)]
    pub fn rows(&self, ids: &[u32]) -> Result<HashMap<u32, u32>, Failed> {
        let found = |&id: &u32| Some((id, self.table.read(id)?));
        self.load(|| ids.iter().filter_map(found).collect())
    }

    /// Built from another cached method.
    #[cacheable(remote = "label", lock_timeout = "2m")]
    pub fn label(&self, id: u32) -> Result<Option<String>, Failed> {
        Ok(self.row(id)?.map(|version| format!("v{version}")))
    }

    /// Keeps nothing in this process, so each answer is Redis's or the table's.
    #[cacheable(remote = "direct", local_ttl = "0s", lock = false)]
    pub fn direct(&self, id: u32) -> Result<Option<u32>, Failed> {
        self.load(|| self.table.read(id))
    }

    #[cache_evict(self.label(id), self.row(id), self.direct(id))]
    pub fn save(&self, id: u32) -> u32 {
        self.table.write(id)
    }

    #[cacheable(remote = "found", lock_timeout = "2m", reads(Row { id }))]
    pub fn found(&self, id: u32) -> Option<u32> {
        self.load(|| self.table.read(id)).unwrap()
    }

    #[cacheable(remote = "page", lock_timeout = "2m")]
    pub fn page(&self, id: u32) -> Option<u32> {
        self.found(id)
    }

    /// Writes by pattern.
    #[cache_evict(Row { id })]
    pub fn change(&self, id: u32) -> u32 {
        self.table.write(id)
    }

    #[track_caller]
    pub fn get(&self, id: u32) -> Option<u32> {
        self.row(id).unwrap()
    }

    /// Starts a call, and returns once it has found another node's lease.
    pub fn wait_behind_lease<T: Send + 'static>(
        &self,
        fleet: &Fleet,
        call: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let reads = fleet.calls("mget");
        let call = self.spawn(call);
        eventually("it asks again", || fleet.calls("mget") >= reads + 3);
        call
    }

    /// How many queries this node has made.
    pub fn loads(&self) -> u32 {
        self.loads.load(SeqCst)
    }

    pub fn load<T>(&self, query: impl FnOnce() -> T) -> Result<T, Failed> {
        self.loads.fetch_add(1, SeqCst);
        let answer = query();
        let hook = self.after_next_read.lock().unwrap().take();
        hook.map_or(Ok(()), |hook| hook()).map(|()| answer)
    }

    pub fn after_next_read(&self, hook: impl FnOnce() -> Result<(), Failed> + Send + 'static) {
        *self.after_next_read.lock().unwrap() = Some(Box::new(hook));
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let node = self.clone();
        thread::spawn(move || call(&node))
    }

    /// Starts `call`, and returns once its load has read the table and stopped there.
    pub fn stall<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Stalled<T> {
        let (arrive, arrived) = mpsc::channel();
        let (resume, resumed) = mpsc::channel();
        self.after_next_read(move || {
            arrive.send(()).unwrap();
            resumed.recv().expect("told to panic")
        });
        let thread = self.spawn(call);
        arrived.recv_timeout(PATIENCE).expect("the call loads");
        Stalled { resume, thread }
    }

    /// Returns once `self` has applied every write that `writer` has made.
    #[track_caller]
    pub fn hear_from(&self, writer: &Self) {
        eventually("the writes are confirmed", || writer.cache.flush().wait().is_ok());
        self.catch_up();
    }

    /// Returns once this node has applied every write that Redis has confirmed.
    #[track_caller]
    pub fn catch_up(&self) {
        eventually("the node catches up", || self.cache.catch_up().wait().is_ok());
    }
}

pub struct Stalled<T> {
    resume: mpsc::Sender<Result<(), Failed>>,
    thread: JoinHandle<T>,
}

impl<T> Stalled<T> {
    pub fn finish(self) -> T {
        self.resume.send(Ok(())).unwrap();
        self.thread.join().unwrap()
    }

    pub fn fail(self) -> T {
        self.resume.send(Err(Failed)).unwrap();
        self.thread.join().unwrap()
    }

    pub fn panic(self) {
        drop(self.resume);
        assert!(self.thread.join().is_err());
    }
}
