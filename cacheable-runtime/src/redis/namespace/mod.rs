//! One `Cache`'s share of Redis. To other Caches with the same namespace it is a node, whether they
//! are in this process or not.

mod announcement;
mod lease;
mod outbox;
mod position;
mod subscriber;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use event_listener::Event;
use parking_lot::Mutex;

pub(super) use self::lease::{Claim, Lease};
use self::outbox::Outbox;
pub(super) use self::subscriber::Subscriber;
use super::Redis;
use super::format::message::{Change, Extent, Position};
use super::format::{names, token};
use super::server::{Outage, Server};
use crate::shard::step::{self, Certainty, Write};
use crate::tier::{Receipt, RedisError};

pub(crate) struct Namespace {
    redis: Redis,
    pub(super) name: String,
    stream: String,
    node: String,
    built: Instant,
    /// Whether other nodes' writes are arriving. Guards read it without a lock.
    live: AtomicBool,
    state: Mutex<State>,
    changed: Event,
    members: Mutex<Vec<Named<Weak<dyn Member>>>>,
    problems: Mutex<BTreeSet<(String, &'static str)>>,
}

type Named<T> = (Arc<str>, T);

/// A method with `remote`, as the receiver of other nodes' writes.
pub(super) trait Member: Send + Sync {
    /// Not while it is still being set up, nor once its Cache has gone.
    fn is_in_use(&self) -> bool;
    fn local_write(&self, extent: &Extent, hold: Duration) -> Option<Box<dyn Write>>;
}

#[derive(Default)]
struct State {
    status: Status,
    /// Every write up to here has been applied to the local copies.
    position: Option<Position>,
    missed_messages: bool,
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
    pub fn new(redis: &Redis, name: &str) -> Arc<Self> {
        let name = names::escape(name);
        let namespace = Arc::new(Self {
            redis: redis.clone(),
            stream: names::stream(&name),
            name,
            node: format!("{:016x}", token()),
            built: Instant::now(),
            live: AtomicBool::new(false),
            state: Mutex::default(),
            changed: Event::new(),
            members: Mutex::default(),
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
        self.outage().into_iter().chain(problems).collect()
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

    /// Those of a method's keys that Redis can be trusted with now, each with its index.
    pub(super) async fn usable<'a>(
        &self,
        method: &str,
        keys: &'a [Option<String>],
    ) -> Vec<(usize, &'a str)> {
        self.until(|state| match state.status {
            Status::Starting => None,
            Status::Late | Status::CutOff(_) => Some(Vec::new()),
            Status::Live => {
                let keys = keys
                    .iter()
                    .enumerate()
                    .filter_map(|(index, key)| Some((index, key.as_deref()?)));
                Some(keys.filter(|(_, key)| !state.outbox.is_unconfirmed(method, key)).collect())
            }
        })
        .await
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

    /// Makes another node's write here, in one step.
    fn apply(&self, change: &Change) {
        let certainty = match change.hold {
            Duration::ZERO => Certainty::Finished,
            _ => Certainty::InDoubt,
        };
        let mut covered = 0;
        // A method that is first used meanwhile may fill from one that is not yet invalidated.
        while let members = self.members_in_use()
            && members.len() > covered
        {
            let writes = change.targets.iter().flat_map(|target| {
                let named = members.iter().filter(|(name, _)| target.is_for(name));
                named.filter_map(|(_, member)| member.local_write(&target.extent, change.hold))
            });
            step::run(Vec::from_iter(writes).iter().map(|write| &**write), certainty);
            covered = members.len();
        }
    }

    fn members_in_use(&self) -> Vec<Named<Arc<dyn Member>>> {
        let members = self.members.lock();
        let members =
            members.iter().filter_map(|(name, member)| Some((name.clone(), member.upgrade()?)));
        members.filter(|(_, member)| member.is_in_use()).collect()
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

fn not_shared(method: &str, why: &str) -> RedisError {
    RedisError::NotShared(format!("`{method}` is not using Redis for {why}"))
}
