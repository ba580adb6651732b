//! Passing a guard to other nodes, so that they need not scan the database.
//!
//! The copy in Redis has the stream position that it is complete up to. A node that adopts it
//! admits every key written since, and gives up if the stream no longer shows them all.

use std::sync::Arc;
use std::time::Duration;

use super::{RemoteMethod, SharedKey, WholeKey};
use crate::guard::{Guard, Guards, Image, Missed};
use crate::redis::format::entry::{self, Content, Entry, LONGEST_LIFE, MAX_PAYLOAD_BYTES, Origin};
use crate::redis::format::message::Position;
use crate::redis::format::{self, names, patterns, token};
use crate::redis::namespace::Failure;
use crate::redis::server::commands;
use crate::tier::RedisError;
use crate::time::nanos;

/// The guard, the key column of each of its samples, and the writes since its scan and just before.
type Snapshot<K> = (Image<K>, Vec<u32>, [Vec<u8>; 2]);
/// In format `c1`: a position's two numbers, and the guard as of then.
type FirstSnapshot<K> = (u64, u64, Image<K>);

/// Either, with the guard that reads it.
type Unpacked<K> = (Position, Guard<K>, Image<K>, Missed);

const UNREADABLE: &str = "the shared one is of another kind, or hashes its keys differently";

const MISSING: &str = "no node has shared a whole one of this `version`, or it has expired";
const OUTDATED: &str = "the shared one may lack rows that were written since";

impl<B: SharedKey, K: SharedKey> RemoteMethod<B, K> {
    pub(super) async fn upload_guard(
        self: Arc<Self>,
        guards: Arc<Guards<B, K>>,
        bound: B::Stored,
    ) -> Result<(), Failure> {
        let position = self.namespace.position().unwrap_or_default();
        let (text, bytes, age, left) = self
            .elsewhere(move |this| {
                let (image, writes, age, left) =
                    guards.image(&bound).ok_or("this node has none in force")?;
                let columns = this.key_columns(&bound, &image);
                let snapshot: Snapshot<K> =
                    (image, columns, writes.map(|it| patterns::encode(&it)));
                let bytes =
                    rmp_serde::to_vec(&snapshot).map_err(|_| "its keys fail to serialize")?;
                Ok((this.text_of_bound(bound)?, bytes, age, left))
            })
            .await?;
        let left = Duration::from_nanos(left).min(LONGEST_LIFE);
        let token = token();
        // A piece that is not full marks the end. The first goes last, as readers start there.
        for number in (0..=bytes.len() / MAX_PAYLOAD_BYTES).rev() {
            let rest = &bytes[number * MAX_PAYLOAD_BYTES..];
            let piece = Content {
                version: self.version,
                lifetime: Duration::from_nanos(age) + left,
                payload: Some(&rest[..rest.len().min(MAX_PAYLOAD_BYTES)]),
                ..Content::default()
            };
            let key = names::guard(&self.namespace.name, &self.name, &text, number);
            let set = commands::set(&key, &entry::encode(&key, position, token, Some(piece)), left);
            let replies = self.namespace.server().send_if_room(vec![vec![set]]).await?;
            if replies != [redis::Value::Okay] {
                return Err(self.no_guard("Redis is out of memory"));
            }
        }
        Ok(())
    }

    pub(super) async fn download_guard(
        self: Arc<Self>,
        guards: Arc<Guards<B, K>>,
        (bound, tenant): (B::Stored, Option<u32>),
        guard: Guard<K>,
    ) -> Result<(), Failure> {
        let (text, bound) = self
            .elsewhere(|this| Ok((this.text_of_bound(B::store(B::view(&bound)))?, bound)))
            .await?;
        let (bytes, origin, age, left) = self.read_pieces(&text).await?;
        let (mut position, mut adoption) = self
            .elsewhere(move |this| {
                let (position, guard, image, [writes, settling]) =
                    this.unpack(&bytes, origin, &bound, guard).ok_or(UNREADABLE)?;
                let adoption = guards
                    .start_adoption((bound, tenant), guard, image, nanos(age), nanos(left))
                    .ok_or(UNREADABLE)?;
                adoption.admit(&writes);
                adoption.admit_settling(&settling);
                Ok((position, adoption))
            })
            .await?;

        // New writes now reach it directly. Earlier ones, this node's too, are in the stream.
        self.namespace.flush().await.map_err(Failure::Other)?;
        let end = self.namespace.reach_end_of_stream().await?;
        if end < position {
            return Err(self.no_guard(OUTDATED));
        }
        while position < end {
            let changes = self.namespace.changes_after(&mut position).await?;
            let replay = move |this: &Self| {
                let writes = changes.ok_or(OUTDATED)?.into_iter();
                writes.for_each(|change| adoption.admit(&this.namespace.patterns_of(change)));
                Ok(adoption)
            };
            adoption = self.elsewhere(replay).await?;
        }
        self.elsewhere(move |_| {
            adoption
                .finish()
                .map_err(|_| "it is past `max_age`, or a write since may have added any key")
        })
        .await
    }

    /// The pieces joined, their origin, their age and their life left.
    async fn read_pieces(
        &self,
        bound: &str,
    ) -> Result<(Vec<u8>, Origin, Duration, Duration), Failure> {
        let (mut bytes, mut first) = (Vec::new(), None);
        loop {
            let number = bytes.len() / MAX_PAYLOAD_BYTES;
            let key = names::guard(&self.namespace.name, &self.name, bound, number);
            let read =
                self.namespace.server().read(self.namespace.head.clone(), [key.clone()].into());
            let stored = read.await?.entries.remove(0);
            let piece = Entry::decode(&key, &stored.bytes).and_then(|entry| {
                let content = entry.content.filter(|content| content.version == self.version)?;
                let left = stored.left?.min(content.lifetime);
                let (token, age, left) =
                    *first.get_or_insert((entry.token, content.lifetime - left, left));
                (entry.token == token).then_some((content.payload?, entry.origin, age, left))
            });
            let (payload, origin, age, left) = piece.ok_or_else(|| self.no_guard(MISSING))?;
            bytes.extend(payload);
            if payload.len() < MAX_PAYLOAD_BYTES {
                return Ok((bytes, origin, age, left));
            }
        }
    }

    /// `None` unless this build is sure to hash keys as the one that made the snapshot did.
    fn unpack(
        &self,
        bytes: &[u8],
        origin: Origin,
        bound: &B::Stored,
        guard: Guard<K>,
    ) -> Option<Unpacked<K>> {
        if let Origin::Position(position) = origin {
            let (image, columns, writes): Snapshot<K> = rmp_serde::from_slice(bytes).ok()?;
            let is_alike = self.key_columns(bound, &image) == columns;
            let [writes, settling] = writes.map(|it| patterns::decode(&it));
            return is_alike.then_some((position, guard, image, [writes?, settling?]));
        }
        let (millis, sequence, image): FirstSnapshot<K> = rmp_serde::from_slice(bytes).ok()?;
        let local = self.local.upgrade()?;
        let is_alike =
            image.0.iter().all(|(key, _)| local.is_portable((B::view(bound), K::view(key))));
        let guard = guard.hashing_with(|key| format::exact_hash(key));
        is_alike.then_some((Position(millis, sequence), guard, image, Default::default()))
    }

    fn key_columns(&self, bound: &B::Stored, (samples, _): &Image<K>) -> Vec<u32> {
        let local = self.local.upgrade();
        let column = |key| local.as_ref()?.call((B::view(bound), K::view(key))).key_column();
        samples.iter().filter_map(|(key, _)| column(key)).collect()
    }

    fn text_of_bound(&self, bound: B::Stored) -> Result<String, &'static str> {
        if !self.owns_name {
            return Err("another method on this Cache has the same `remote` name");
        }
        let text = format::key::encode(&WholeKey::<(), B>(((), bound)));
        text.map_err(|_| "its `key(..)` parts do not decode back to equal ones")
    }

    /// Keeps users' code, and copies of whole filters, off the I/O thread.
    async fn elsewhere<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, &'static str> + Send + 'static,
    ) -> Result<T, Failure> {
        let this = self.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&this)).await;
        let outcome = outcome.unwrap_or(Err("a key's own code panicked"));
        outcome.map_err(|why| self.no_guard(why))
    }

    fn no_guard(&self, why: &str) -> Failure {
        let message = format!("`{}` cannot pass a guard through Redis: {why}", self.label);
        Failure::Other(RedisError::NotShared(message))
    }
}
