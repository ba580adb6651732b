//! Asking Redis for keys: one round trip to read them, and one more for the leases of those missing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::Value as Reply;

use super::fill::MethodLease;
use super::{MANY_SPELLINGS, RemoteMethod, SharedKey, WholeKey};
use crate::redis::format::entry::{self, Entry};
use crate::redis::format::{self, names, token};
use crate::redis::namespace::Claim;
use crate::redis::server::commands::{self, Swap};
use crate::redis::server::{Outage, Stored};
use crate::stats::Counter;
use crate::stats::Meter;
use crate::tier::{Fetched, SharedEntry};
use crate::time::nanos;

/// What a key was seen to hold.
enum Contents {
    Entry(SharedEntry),
    /// The value with this token, which is old enough to refresh.
    Due(u64),
    Lease,
    Nothing,
    Garbage,
}

impl<B: SharedKey, K: SharedKey> RemoteMethod<B, K> {
    pub(super) async fn fetch_all(
        self: Arc<Self>,
        keys: &[Option<String>],
        refresh: Duration,
        meter: &Meter,
    ) -> Vec<Fetched> {
        let asked = self.namespace.usable(&self.name, keys).await;
        let mut answers: Vec<_> = keys.iter().map(|_| Fetched::Skipped).collect();
        if !asked.is_empty() {
            // Whatever an outage leaves unanswered is skipped.
            let _ = self.ask(&asked, &mut answers, refresh, meter).await;
        }
        for answer in &answers {
            match answer {
                Fetched::Found(_) => meter.count(Counter::RemoteHits),
                Fetched::Leased(_) => meter.count(Counter::RemoteMisses),
                Fetched::Held | Fetched::Skipped => meter.count(Counter::RemoteSkips),
                Fetched::Busy => {}
            }
        }
        answers
    }

    async fn ask(
        self: &Arc<Self>,
        asked: &[(usize, &str)],
        answers: &mut [Fetched],
        refresh: Duration,
        meter: &Meter,
    ) -> Result<(), Outage> {
        let (namespace, server) = (&self.namespace, self.namespace.server());
        let full_name = |(_, key): &(_, &str)| names::entry(&namespace.name, &self.name, key);
        let names: Arc<[String]> = asked.iter().map(full_name).collect();
        let asked_at = Instant::now();
        let seen = server.read(self.generation_keys.clone(), names.clone()).await?;
        let generation = match commands::generation_of(&seen.common) {
            Some(generation) => Some(generation),
            None => self.start_generation().await?,
        };
        let Some(generation) = generation else {
            asked.iter().for_each(|&(index, _)| answers[index] = Fetched::Held);
            return Ok(());
        };

        let (mut claims, mut claimed) = (Vec::new(), Vec::new());
        for ((&(index, text), key), stored) in asked.iter().zip(&*names).zip(&seen.entries) {
            let mut aside = None;
            match self.look_at(key, stored, generation, refresh) {
                Contents::Entry(mut found) => {
                    found.life_left = found.life_left.saturating_sub(nanos(asked_at.elapsed()));
                    answers[index] = Fetched::Found(found);
                    continue;
                }
                Contents::Lease => {
                    answers[index] = Fetched::Busy;
                    continue;
                }
                Contents::Due(token) => {
                    aside = Some(names::refresh(&namespace.name, &self.name, token))
                }
                Contents::Garbage => meter.count(Counter::RemoteRejects),
                Contents::Nothing => {}
            }
            let decoded = format::key::decode::<WholeKey<B, K>>(text);
            if decoded.is_none_or(|key| format::key::has_other_spellings(&key)) {
                self.keep_out(MANY_SPELLINGS, meter);
                continue;
            }
            let seen = entry::head(&stored.bytes).to_vec();
            claims.push(Claim { key: key.clone(), seen, aside });
            claimed.push((index, text));
        }
        if claims.is_empty() {
            return Ok(());
        }

        let leases = server.run(namespace.clone().take_leases(generation, claims));
        for ((index, text), lease) in claimed.into_iter().zip(leases.await.ok_or(Outage)??) {
            answers[index] = match lease {
                Ok(lease) => Fetched::Leased(MethodLease::boxed(self.clone(), text, lease)),
                Err(Swap::Held) => Fetched::Held,
                Err(Swap::Full) => {
                    self.report(FULL);
                    Fetched::Skipped
                }
                Err(_) => Fetched::Busy,
            };
        }
        Ok(())
    }

    fn look_at(&self, key: &str, stored: &Stored, generation: u64, refresh: Duration) -> Contents {
        if stored.bytes.is_empty() {
            return Contents::Nothing;
        }
        let Some(entry) = Entry::decode(key, &stored.bytes) else {
            return Contents::Garbage;
        };
        // A lease that cannot expire would never be taken over.
        let Some(left) = stored.left.filter(|_| entry.generation == generation) else {
            return Contents::Nothing;
        };
        let Some(content) = entry.content else {
            return Contents::Lease;
        };
        let value = match content.payload {
            _ if content.version != self.version => return Contents::Garbage,
            None if !self.codec.has_null => return Contents::Garbage,
            None => None,
            Some(payload) => match (self.codec.decode)(payload) {
                Some(item) => Some(item),
                None => return Contents::Garbage,
            },
        };
        let left = left.min(content.lifetime);
        let age = content.lifetime - left;
        // An entry reaches Redis a moment after its loader's own copy, which is the one now due.
        if content.payload.is_some() && age >= refresh - refresh / 10 {
            return Contents::Due(entry.token);
        }
        Contents::Entry(SharedEntry { value, age: nanos(age), life_left: nanos(left) })
    }

    /// `None` means that a `clear` is under way or in doubt.
    async fn start_generation(&self) -> Result<Option<u64>, Outage> {
        let server = self.namespace.server().clone();
        let starts = self.generation_keys.iter().map(|key| commands::generation(key, token()));
        let starts = vec![starts.collect()];
        let replies = self.namespace.server().run(async move { server.send_if_room(starts).await });
        let replies = replies.await.ok_or(Outage)??;
        if replies.iter().any(|reply| matches!(reply, Reply::ServerError(_))) {
            self.report(FULL);
            return Err(Outage);
        }
        Ok(commands::generation_of(&replies))
    }
}

pub(super) const FULL: &str = "new entries while Redis is out of memory; set a `maxmemory-policy`";
