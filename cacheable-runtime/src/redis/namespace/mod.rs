//! One `Cache`'s share of Redis. To other Caches with the same namespace it is a node, whether they
//! are in this process or not.

mod announcement;
mod history;
mod lease;
mod outbox;
mod position;
mod relay;
mod subscriber;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use event_listener::Event;
use parking_lot::Mutex;

use self::history::{ClockReading, History};
pub(super) use self::history::{Judgement, ReadAt};
use self::lease::Unleased;
pub(super) use self::lease::{Claim, Lease};
use self::outbox::Outbox;
use self::relay::Relay;
pub(super) use self::subscriber::Subscriber;
use super::Redis;
use super::format::message::{Change, EVERY_METHOD, Extent, Position, Target};
use super::format::{names, token};
use super::server::{CommonKeys, Outage, Server, commands};
use crate::dependency::Tracker;
use crate::pattern::{Calls, Pattern};
use crate::tier::{Receipt, RedisError};
use crate::time::nanos;

/// For how long it is listed that a node has fallen behind.
const LAG_LISTED_FOR: Duration = Duration::from_secs(60);

pub(crate) struct Namespace {
    redis: Redis,
    pub(super) name: String,
    pub(super) tracker: Arc<Tracker>,
    stream: String,
    /// One key.
    pub(super) head: CommonKeys,
    node: String,
    built: Instant,
    /// Whether other nodes' writes are arriving. Guards read it without a lock.
    live: AtomicBool,
    state: Mutex<State>,
    changed: Event,
    recalling: tokio::sync::Mutex<()>,
    unleased: Unleased,
    members: Mutex<Vec<Named<Weak<dyn Member>>>>,
    /// Those that this process has used, with or without `remote`.
    methods: Mutex<BTreeSet<u32>>,
    problems: Mutex<BTreeSet<(String, &'static str)>>,
}

type Named<T> = (Arc<str>, T);

/// A method with `remote`, as the reader of messages of format `c1`.
pub(super) trait Member: Send + Sync {
    /// The call that a key's text stands for, if it is one of this method's.
    fn call(&self, text: &str) -> Option<Pattern>;
}

#[derive(Default)]
struct State {
    status: Status,
    /// Every write up to here has been applied to the local copies.
    position: Option<Position>,
    missed_messages: bool,
    /// Since when each read of the stream has left more behind.
    lagging_since: Option<Instant>,
    fell_behind_at: Option<Instant>,
    history: History,
    clock: Option<ClockReading>,
    relay: Relay,
    outbox: Outbox,
}

#[derive(Default)]
enum Status {
    /// Not connected yet, and calls wait for that.
    #[default]
    Starting,
    /// Not connected yet, and calls have waited long enough.
    Late,
    /// Connected, and every write until then has been applied.
    Live,
    CutOff(RedisError),
}

impl Namespace {
    pub fn new(redis: &Redis, name: &str, tracker: Arc<Tracker>) -> Arc<Self> {
        let name = names::escape(name);
        let namespace = Arc::new(Self {
            redis: redis.clone(),
            tracker,
            stream: names::stream(&name),
            head: [names::head(&name)].into(),
            name,
            node: format!("{:016x}", token()),
            built: Instant::now(),
            live: AtomicBool::new(false),
            state: Mutex::default(),
            changed: Event::new(),
            recalling: tokio::sync::Mutex::default(),
            unleased: Unleased::default(),
            members: Mutex::default(),
            methods: Mutex::default(),
            problems: Mutex::default(),
        });
        namespace.server().subscriber.join(&namespace);
        let (weak, timeout) = (Arc::downgrade(&namespace), namespace.timeout());
        namespace.server().spawn(async move {
            tokio::time::sleep(timeout).await;
            weak.upgrade().inspect(|namespace| {
                namespace.update(|state| {
                    if let Status::Starting = state.status {
                        state.status = Status::Late;
                    }
                });
            });
        });
        namespace
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.live.load(SeqCst)
    }

    /// Resolves once this node has applied every write that Redis has now.
    pub fn catch_up(self: &Arc<Self>) -> Receipt {
        let this = self.clone();
        self.in_background(async move { Ok(this.reach_end_of_stream().await.map(drop)?) })
    }

    /// The outage, if there is one, and all that has had to stay out of Redis.
    pub fn problems(&self) -> Vec<RedisError> {
        let problems = self.problems.lock().clone();
        let problems = problems.iter().map(|(method, why)| not_shared(method, why));
        let has_lagged =
            self.state.lock().fell_behind_at.is_some_and(|at| at.elapsed() < LAG_LISTED_FOR);
        self.outage().into_iter().chain(has_lagged.then(fell_behind)).chain(problems).collect()
    }

    pub(super) fn report(&self, method: &str, why: &'static str) {
        if self.problems.lock().insert((method.to_owned(), why)) {
            not_shared(method, why).trace();
        }
    }

    /// Returns whether the method is the first with this name.
    pub(super) fn add_member(&self, name: &str, member: Weak<dyn Member>) -> bool {
        let mut members = self.members.lock();
        let is_first = members.iter().all(|(other, _)| **other != *name);
        members.push((name.into(), member));
        is_first
    }

    pub fn add_method(&self, calls: Calls) {
        self.methods.lock().insert(calls.method);
    }

    pub(super) fn knows_methods_of(&self, patterns: &[Pattern]) -> bool {
        let known = self.methods.lock();
        patterns.iter().filter_map(Pattern::method).all(|method| known.contains(&method))
    }

    /// The `remote` name of the method whose calls these are, if it has one.
    fn name_of(&self, method: u32) -> Option<String> {
        let members = self.members.lock();
        members
            .iter()
            .find(|(name, _)| Calls::named(name).method == method)
            .map(|(name, _)| name.to_string())
    }

    /// Runs `work` on the I/O thread once connected, whether or not the receipt is kept.
    pub(super) fn in_background(
        self: &Arc<Self>,
        work: impl Future<Output = Result<(), Failure>> + Send + 'static,
    ) -> Receipt {
        let this = self.clone();
        let done = self.server().run(async move {
            this.until(|state| match &state.status {
                Status::Starting | Status::Late => None,
                Status::Live => Some(Ok(())),
                Status::CutOff(error) => Some(Err(error.clone())),
            })
            .await?;
            work.await.map_err(|failure| match failure {
                Failure::Outage => this.outage().unwrap_or_else(no_answer),
                Failure::Other(error) => error,
            })
        });
        Receipt::of(async move { done.await.unwrap_or_else(|| Err(no_answer())) })
    }

    pub(super) fn server(&self) -> &Arc<Server> {
        &self.redis.0.server
    }

    pub(super) fn position(&self) -> Option<Position> {
        self.state.lock().position
    }

    fn append(&self, messages: &[[Vec<u8>; 3]], hold: Duration) -> redis::Cmd {
        let doubt = names::doubt(&self.name);
        commands::append([&self.stream, &self.head[0], &doubt], &self.node, messages, hold)
    }

    /// Drops this node's copies, which runs users' `Drop`.
    pub(super) fn apply(&self, patterns: &[Pattern], hold: Duration) {
        if !patterns.is_empty() {
            let doubt = Some(nanos(hold)).filter(|&hold| hold > 0);
            drop(self.tracker.write(patterns, doubt, self.tracker.clock.now()));
        }
    }

    /// What a write names. Decoding its keys runs users' code.
    pub(super) fn patterns_of(&self, change: Change) -> Vec<Pattern> {
        let of_target = |target: &Target| {
            let Extent::Key(text) = &target.extent else { return None };
            let members = self.members.lock().clone();
            let named = members.iter().filter(|(name, _)| **name == *target.method);
            // Another version of the service may have keys of another type.
            let calls: Option<Vec<_>> =
                named.map(|(_, member)| member.upgrade()?.call(text)).collect();
            calls.filter(|calls| !calls.is_empty())
        };
        let Some(mut patterns) = change.patterns else {
            let each = |target| {
                of_target(target).unwrap_or_else(|| Self::widely(std::slice::from_ref(target)))
            };
            return change.targets.iter().flat_map(each).collect();
        };
        // A key that is hashed by its address, as an interned one may be, is known only by its text.
        let key_of = |call: &Pattern| (call.method(), call.key_column(), call.values().last());
        let named: BTreeSet<_> = patterns.iter().map(key_of).collect();
        let calls = change.targets.iter().filter_map(of_target).flatten();
        patterns.extend(calls.filter(|call| !named.contains(&key_of(call))));
        patterns
    }

    /// The same without the keys.
    fn widely(targets: &[Target]) -> Vec<Pattern> {
        let each = |target: &Target| match &*target.method {
            EVERY_METHOD => Pattern::everything().into(),
            method => vec![Calls::named(method).all(None)],
        };
        targets.iter().flat_map(each).collect()
    }

    fn timeout(&self) -> Duration {
        self.server().settings.timeout
    }

    fn outage(&self) -> Option<RedisError> {
        match &self.state.lock().status {
            Status::CutOff(error) => Some(error.clone()),
            _ => None,
        }
    }

    fn set_status(&self, status: Status) {
        self.update(|state| {
            self.live.store(matches!(status, Status::Live), SeqCst);
            state.status = status;
        });
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify(usize::MAX);
    }

    async fn until<T>(&self, reached: impl Fn(&State) -> Option<T>) -> T {
        loop {
            let changed = {
                let state = self.state.lock();
                match reached(&state) {
                    Some(outcome) => return outcome,
                    None => self.changed.listen(),
                }
            };
            changed.await;
        }
    }
}

/// Why work in the background did not finish.
pub(super) enum Failure {
    Outage,
    Other(RedisError),
}

impl From<Outage> for Failure {
    fn from(_: Outage) -> Self {
        Self::Outage
    }
}

fn no_answer() -> RedisError {
    RedisError::Unavailable("no answer in time".into())
}

fn fell_behind() -> RedisError {
    RedisError::Unavailable("this node fell behind the others' writes, and dropped its copies; its link may be too slow".into())
}

fn not_shared(method: &str, why: &str) -> RedisError {
    RedisError::NotShared(format!("`{method}` is not using Redis for {why}"))
}
