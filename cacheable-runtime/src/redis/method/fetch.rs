//! Asking Redis for keys: one round trip to read them, and one more for the leases of those missing.

use std::slice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::fill::MethodLease;
use super::{RemoteMethod, SharedKey};
use crate::pattern::{Pattern, program};
use crate::redis::format::entry::{self, Entry, Origin};
use crate::redis::format::message::Position;
use crate::redis::format::{names, patterns};
use crate::redis::namespace::{Claim, Judgement, ReadAt};
use crate::redis::server::commands::{self, Swap};
use crate::redis::server::{Outage, Stored};
use crate::stats::{Counter, Meter};
use crate::tier::{Asked, Fetched, SharedEntry, Terms};
use crate::time::nanos;

/// What a key was seen to hold.
enum Contents {
    Entry(SharedEntry),
    /// The value with this token, which is old enough to refresh.
    Due(u64),
    Lease,
    Nothing,
    Garbage,
    /// See `Judgement::Unconfirmed`.
    Unconfirmed,
}

/// What the entries of one read are held against.
#[derive(Clone, Copy)]
struct Standard {
    horizon: u64,
    generation: Option<u64>,
    refresh: Duration,
}

impl<B: SharedKey, K: SharedKey> RemoteMethod<B, K> {
    pub(super) async fn fetch_all(
        self: Arc<Self>,
        keys: &[Option<Asked>],
        terms: Terms,
        meter: &Meter,
    ) -> Vec<Fetched> {
        let mut answers: Vec<_> = keys.iter().map(|_| Fetched::Skipped).collect();
        if let Some(horizon) = self.namespace.horizon().await {
            let asked =
                keys.iter().enumerate().filter_map(|(index, key)| Some((index, key.as_ref()?)));
            let is_usable = |(_, key): &(_, &Asked)| {
                !self.namespace.has_unconfirmed(slice::from_ref(&key.call), horizon)
            };
            let asked: Vec<_> = asked.filter(is_usable).collect();
            if !asked.is_empty() {
                // Whatever an outage leaves unanswered is skipped.
                let _ = self.ask(&asked, &mut answers, terms, horizon, meter).await;
            }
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
        asked: &[(usize, &Asked)],
        answers: &mut [Fetched],
        terms: Terms,
        horizon: u64,
        meter: &Meter,
    ) -> Result<(), Outage> {
        let (namespace, server) = (&self.namespace, self.namespace.server());
        let full_name =
            |(_, key): &(_, &Asked)| names::entry(&namespace.name, &self.name, &key.text);
        let names: Arc<[String]> = asked.iter().map(full_name).collect();
        let asked_at = Instant::now();
        let mut seen = server.read(namespace.head.clone(), names.clone()).await?;
        if seen.entries.iter().any(|stored| entry::is_first_format(&stored.bytes)) {
            seen = server.read(self.generation_keys.clone(), names.clone()).await?;
        }
        let entries = names.iter().zip(&seen.entries);
        let entries: Vec<_> =
            entries.map(|(name, stored)| Entry::decode(name, &stored.bytes)).collect();
        let (head, generations) = seen.common.split_first().ok_or(Outage)?;
        namespace.prepare(head, span_of(&entries)).await?;

        let generation = commands::generation_of(generations);
        let standard =
            Standard { horizon, generation, refresh: Duration::from_nanos(terms.refresh) };
        let (mut claims, mut claimed) = (Vec::new(), Vec::new());
        for (nth, entry) in entries.into_iter().enumerate() {
            let ((index, key), stored, mut aside) = (asked[nth], &seen.entries[nth], None);
            match self.look_at(key, entry, stored, standard) {
                Contents::Entry(mut found) => {
                    found.life_left = found.life_left.saturating_sub(nanos(asked_at.elapsed()));
                    answers[index] = Fetched::Found(found);
                    continue;
                }
                Contents::Lease => {
                    answers[index] = Fetched::Busy;
                    continue;
                }
                Contents::Unconfirmed => continue,
                Contents::Due(token) => {
                    aside = Some(names::refresh(&namespace.name, &self.name, token))
                }
                Contents::Garbage => meter.count(Counter::RemoteRejects),
                Contents::Nothing => {}
            }
            claims.push(Claim {
                key: names[nth].clone(),
                seen: entry::head(&stored.bytes).to_vec(),
                aside,
            });
            claimed.push((index, key));
        }
        if claims.is_empty() {
            return Ok(());
        }

        let patience = Duration::from_nanos(terms.patience);
        let leases = server.run(namespace.clone().take_leases(claims, patience));
        for ((index, key), lease) in claimed.into_iter().zip(leases.await.ok_or(Outage)??) {
            answers[index] = match lease {
                Some(Ok(lease)) => {
                    Fetched::Leased(MethodLease::boxed(self.clone(), &key.call, lease))
                }
                Some(Err(Swap::Held)) => Fetched::Held,
                Some(Err(Swap::Full)) => {
                    self.report(FULL);
                    Fetched::Skipped
                }
                Some(Err(_)) => Fetched::Busy,
                None => Fetched::Skipped,
            };
        }
        Ok(())
    }

    fn look_at(
        &self,
        key: &Asked,
        entry: Option<Entry>,
        stored: &Stored,
        standard: Standard,
    ) -> Contents {
        let Some(Entry { origin, token, content }) = entry else {
            return if stored.bytes.is_empty() { Contents::Nothing } else { Contents::Garbage };
        };
        // A lease that cannot expire would never be taken over.
        let Some(left) = stored.left else { return Contents::Nothing };
        let lifetime = content.as_ref().map_or(left, |content| content.lifetime);
        let (left, age) = (left.min(lifetime), lifetime.saturating_sub(left));
        let read_at = match origin {
            Origin::Position(position) => ReadAt::Position(position),
            Origin::Generation(it) if Some(it) == standard.generation => ReadAt::Age(age),
            Origin::Generation(_) => return Contents::Nothing,
        };
        let patterns = match (&content, origin) {
            (Some(content), Origin::Position(_)) => patterns::decode(content.patterns),
            // Its load may yet turn out to read less, and that is no reason to load beside it.
            (None, _) => Some(vec![key.call.clone()]),
            // Format `c1` does not tell what a value was built on.
            (Some(_), _) => Some(Pattern::everything().into()),
        };
        let Some(mut patterns) = patterns.filter(|it| !it.is_empty()) else {
            return Contents::Garbage;
        };
        // Another build may call the same methods by other names, which no write uses any more.
        let is_foreign = content.as_ref().is_some_and(|it| it.depth > 0 && it.program != program());
        if is_foreign && !self.namespace.knows_methods_of(&patterns) {
            return Contents::Nothing;
        }
        if !patterns.contains(&key.call) {
            patterns.push(key.call.clone());
        }
        let content = match (self.namespace.judge(&patterns, read_at, standard.horizon), content) {
            (Judgement::Unconfirmed, _) => return Contents::Unconfirmed,
            (Judgement::Outdated, _) => return Contents::Nothing,
            (Judgement::Good, None) => return Contents::Lease,
            (Judgement::Good, Some(content)) => content,
        };
        let life_under_feed = self.namespace.tracker.life_under_feed(&patterns);
        let life_under_feed =
            life_under_feed.saturating_sub(nanos(age.saturating_add(content.load_time)));
        let value = match content.payload {
            _ if life_under_feed == 0 => return Contents::Nothing,
            _ if content.version != self.version => return Contents::Garbage,
            None if !self.codec.has_null => return Contents::Garbage,
            None => None,
            Some(payload) => match (self.codec.decode)(payload, origin) {
                Some(item) => Some(item),
                None => return Contents::Garbage,
            },
        };
        // An entry reaches Redis a moment after its loader's own copy, which is the one now due.
        if content.payload.is_some() && age >= standard.refresh - standard.refresh / 10 {
            return Contents::Due(token);
        }
        let (age, life_left) = (nanos(age), nanos(left).min(life_under_feed));
        Contents::Entry(SharedEntry { value, patterns, depth: content.depth, age, life_left })
    }
}

/// The oldest and the newest of the entries' positions.
fn span_of(entries: &[Option<Entry>]) -> [Position; 2] {
    let none = [Position(u64::MAX, 0), Position::START];
    entries.iter().flatten().fold(none, |[oldest, newest], entry| match entry.origin {
        Origin::Position(position) => [oldest.min(position), newest.max(position)],
        Origin::Generation(_) => [oldest, newest],
    })
}

pub(super) const FULL: &str = "new entries while Redis is out of memory; set a `maxmemory-policy`";
