//! Leases: the right to load a key for the whole fleet, and to store the result.
//!
//! A lease sits in the entry's own key, and the value replaces it only if it is still there. A
//! write empties the key, so nothing that was read before the write can be stored after it. The
//! idea is from "Scaling Memcache at Facebook" (Nishtala et al., NSDI 2013, section 3.2.1).

use std::sync::Arc;
use std::time::Duration;

use futures_channel::oneshot;

use super::Namespace;
use crate::redis::format::entry::{Content, Entry, head};
use crate::redis::format::{message, token};
use crate::redis::server::Outage;
use crate::redis::server::commands::{self, Swap};

/// How long the fleet waits for a holder that has died.
const LIFE: Duration = Duration::from_secs(3);
const RENEW_EVERY: Duration = Duration::from_millis(750);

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
    key: String,
    generation: u64,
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
        let entry =
            Entry { generation: self.generation, token: self.token, content: Some(content) };
        let _ = self.fill.send(Fill {
            entry: entry.encode(&self.key),
            lifetime,
            if_refused: Box::new(if_refused),
        });
    }

    /// Leaves the key empty, which after a refresh is not the same as leaving it alone.
    pub fn discard(self) {
        let _ = self.fill.send(Fill {
            entry: Vec::new(),
            lifetime: Duration::ZERO,
            if_refused: Box::new(drop),
        });
    }
}

/// The I/O thread's side of a lease.
struct Holding {
    claim: Claim,
    token: u64,
    lease: Vec<u8>,
}

impl Holding {
    fn new(claim: Claim, generation: u64) -> Self {
        let token = token();
        let lease = Entry { generation, token, content: None };
        let lease = lease.encode(claim.aside.as_deref().unwrap_or(&claim.key));
        Self { claim, token, lease }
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

    fn fill(&self, fill: &Fill) -> redis::Cmd {
        let expected = match self.claim.aside {
            Some(_) => &self.claim.seen,
            None => head(&self.lease),
        };
        commands::swap(&self.claim.key, expected, &fill.entry, fill.lifetime)
    }
}

impl Namespace {
    /// Tries each claim. Runs on the I/O thread, so that a cancelled caller leaves no lease behind.
    pub(in crate::redis) async fn take_leases(
        self: Arc<Self>,
        generation: u64,
        claims: Vec<Claim>,
    ) -> Result<Vec<Result<Lease, Swap>>, Outage> {
        let holdings = claims.into_iter().map(|c| Holding::new(c, generation));
        let holdings: Vec<_> = holdings.collect();
        let stages = vec![
            holdings.iter().map(Holding::take).collect(),
            vec![commands::last_message(&self.stream, None)],
        ];
        let replies = self.server().send_if_room(stages).await?;
        let leases = holdings.into_iter().zip(&replies).map(|(holding, reply)| {
            let Swap::Done = Swap::of(reply) else {
                return Err(Swap::of(reply));
            };
            let (fill, filled) = oneshot::channel();
            let lease =
                Lease { key: holding.claim.key.clone(), generation, token: holding.token, fill };
            self.server().spawn(self.clone().keep(holding, filled));
            Ok(lease)
        });
        let leases: Vec<_> = leases.collect();

        // The body may call other cached methods. It must not build on a local copy that an earlier
        // write has invalidated, because nothing would take the result out of Redis again.
        if leases.iter().any(Result::is_ok) {
            match replies.last().and_then(message::first_position) {
                Some(end) => self.reach(end).await?,
                None => _ = self.reach_end_of_stream().await?,
            }
        }
        Ok(leases)
    }

    async fn keep(self: Arc<Self>, holding: Holding, mut filled: oneshot::Receiver<Fill>) {
        let fill = loop {
            match tokio::time::timeout(RENEW_EVERY, &mut filled).await {
                Ok(fill) => break fill,
                Err(_) => drop(self.swap(holding.replace_with(&holding.lease)).await),
            }
        };
        if let Ok(fill) = fill {
            // A refresh's lease is left to expire, to stop nodes that have just seen the old entry.
            let Some(refusal) = self.swap(holding.fill(&fill)).await else {
                return;
            };
            tokio::task::spawn_blocking(move || (fill.if_refused)(refusal));
        }
        self.swap(holding.replace_with(&[])).await;
    }

    /// Returns Redis's refusal, if it gives one.
    async fn swap(&self, command: redis::Cmd) -> Option<Swap> {
        let replies = self.server().send_if_room(vec![vec![command]]).await.ok()?;
        replies.first().map(Swap::of).filter(|s| *s != Swap::Done)
    }
}
