//! Leases: the right to load a key for the whole fleet, and to store the result.
//!
//! A lease sits in the entry's own key, and the value replaces it only if it is still there. The idea
//! is from "Scaling Memcache at Facebook" (Nishtala et al., NSDI 2013, section 3.2.1). Here it only
//! saves loads: what keeps an old value from being served is its position.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use tokio::sync::Semaphore;

use super::Namespace;
use crate::redis::format::entry::{self, Content, head};
use crate::redis::format::message::Position;
use crate::redis::format::token;
use crate::redis::server::Outage;
use crate::redis::server::commands::{self, Swap};

/// How long the fleet waits for a holder that has died.
const LIFE: Duration = Duration::from_secs(3);
const RENEW_EVERY: Duration = Duration::from_millis(750);

/// Renewing more would crowd out all else, so the other keys of a batch are stored without a lease.
const LEASES_PER_BATCH: usize = 1_000;

/// Bounds the values that are stored without a lease: those that wait, and those on their way.
pub(super) struct Unleased {
    waiting: Arc<Semaphore>,
    sending: Semaphore,
}

impl Default for Unleased {
    fn default() -> Self {
        Self { waiting: Arc::new(Semaphore::new(250_000)), sending: Semaphore::new(64) }
    }
}

/// A request for a lease.
pub(crate) struct Claim {
    pub key: String,
    /// The head of what the key was seen to hold.
    pub seen: Vec<u8>,
    /// For a refresh, the key to keep the lease in, so that the old value can stay.
    pub aside: Option<String>,
}

/// Dropping it lets another node load at once.
pub(crate) struct Lease {
    pub taken: Instant,
    key: String,
    position: Position,
    token: u64,
    fill: oneshot::Sender<Fill>,
}

struct Fill {
    entry: Vec<u8>,
    lifetime: Duration,
    if_refused: Box<dyn FnOnce(Swap) + Send>,
}

impl Lease {
    /// Stores the entry in the background. `if_refused` may run users' code.
    pub fn fill(self, content: Content, if_refused: impl FnOnce(Swap) + Send + 'static) {
        let lifetime = content.lifetime;
        let entry = entry::encode(&self.key, self.position, self.token, Some(content));
        let _ = self.fill.send(Fill { entry, lifetime, if_refused: Box::new(if_refused) });
    }

    /// Leaves the key empty, which after a refresh is not the same as leaving it alone.
    pub fn discard(self) {
        let nothing =
            Fill { entry: Vec::new(), lifetime: Duration::ZERO, if_refused: Box::new(drop) };
        let _ = self.fill.send(nothing);
    }
}

/// The I/O thread's side of a lease.
struct Holding {
    claim: Claim,
    lease: Vec<u8>,
    filled: oneshot::Receiver<Fill>,
}

impl Holding {
    fn new(claim: Claim, position: Position) -> (Self, Lease) {
        let (token, (fill, filled)) = (token(), oneshot::channel());
        let lease =
            entry::encode(claim.aside.as_deref().unwrap_or(&claim.key), position, token, None);
        let key = claim.key.clone();
        (Self { claim, lease, filled }, Lease { taken: Instant::now(), key, position, token, fill })
    }

    fn take(&self) -> redis::Cmd {
        match &self.claim.aside {
            Some(aside) => commands::swap(aside, &[], &self.lease, LIFE),
            None => commands::swap(&self.claim.key, &self.claim.seen, &self.lease, LIFE),
        }
    }

    fn replace_with(&self, new: &[u8]) -> redis::Cmd {
        let key = self.claim.aside.as_deref().unwrap_or(&self.claim.key);
        commands::swap(key, head(&self.lease), new, LIFE)
    }

    fn store(&self, fill: &Fill, is_leased: bool) -> redis::Cmd {
        let has_replaced = is_leased && self.claim.aside.is_none();
        let expected = if has_replaced { head(&self.lease) } else { &self.claim.seen };
        commands::swap(&self.claim.key, expected, &fill.entry, fill.lifetime)
    }
}

impl Namespace {
    /// Tries each claim, and `None` is one that there is no room to store. Runs on the I/O thread, so
    /// that a cancelled caller leaves no lease behind.
    pub(in crate::redis) async fn take_leases(
        self: Arc<Self>,
        claims: Vec<Claim>,
        patience: Duration,
    ) -> Result<Vec<Option<Result<Lease, Swap>>>, Outage> {
        let position = self.position().ok_or(Outage)?;
        let claims: Vec<_> =
            claims.into_iter().map(|claim| Holding::new(claim, position)).collect();
        let takes = claims.iter().take(LEASES_PER_BATCH).map(|(holding, _)| holding.take());
        let mut replies = self.server().send_if_room(vec![takes.collect()]).await?.into_iter();
        let leases = claims.into_iter().map(|(holding, lease)| {
            let this = self.clone();
            match replies.next().as_ref().map(Swap::of) {
                Some(Swap::Done) => self.server().spawn(this.keep(holding, patience)),
                Some(refusal) => return Some(Err(refusal)),
                None => {
                    let place = self.unleased.waiting.clone().try_acquire_owned().ok()?;
                    self.server().spawn(async move {
                        this.store_unleased(holding).await;
                        drop(place);
                    });
                }
            }
            Some(Ok(lease))
        });
        Ok(leases.collect())
    }

    async fn keep(self: Arc<Self>, mut holding: Holding, patience: Duration) {
        let taken = Instant::now();
        let fill = loop {
            match tokio::time::timeout(RENEW_EVERY.min(patience), &mut holding.filled).await {
                Ok(fill) => break fill,
                Err(_) if taken.elapsed() < patience => {
                    _ = self.swap(holding.replace_with(&holding.lease)).await
                }
                // The load may be hung, so another node can have the lease.
                Err(_) => {
                    self.swap(holding.replace_with(&[])).await;
                    holding.claim.seen.retain(|_| holding.claim.aside.is_some());
                    return self.store_unleased(holding).await;
                }
            }
        };
        if let Ok(fill) = fill {
            // A refresh's lease is left to expire, to stop nodes that have just seen the old entry.
            let Some(refusal) =
                self.swap(holding.store(&fill, true)).await.filter(|it| *it != Swap::Done)
            else {
                return;
            };
            tokio::task::spawn_blocking(move || (fill.if_refused)(refusal));
        }
        self.swap(holding.replace_with(&[])).await;
    }

    async fn store_unleased(self: Arc<Self>, mut holding: Holding) {
        let Ok(fill) = (&mut holding.filled).await else { return };
        let _turn = self.unleased.sending.acquire().await;
        // That another node's value came first says nothing against this one.
        if let Some(refusal @ (Swap::Held | Swap::Full)) =
            self.swap(holding.store(&fill, false)).await
        {
            tokio::task::spawn_blocking(move || (fill.if_refused)(refusal));
        }
    }

    /// `None` if Redis did not answer.
    pub(super) async fn swap(&self, command: redis::Cmd) -> Option<Swap> {
        self.server().send_if_room(vec![vec![command]]).await.ok()?.first().map(Swap::of)
    }
}
