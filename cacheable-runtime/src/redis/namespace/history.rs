//! Decides whether an entry in Redis is still good, from the writes in the stream.
//!
//! An entry says what it depends on, and how far its loader had come in the stream. It is good if no
//! later message reaches it. So Redis needs no index, a writer need not know what is cached, and an
//! entry that comes back from an old snapshot is still known for what it is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::Value;

use super::subscriber::MESSAGES_PER_READ;
use super::{Namespace, Status};
use crate::dependency::Journal;
use crate::pattern::Pattern;
use crate::redis::format::message::{self, FeedNote, Position};
use crate::redis::server::{Outage, commands};
use crate::time::nanos;

/// An entry that more patterns than this have been written after counts only if none of the forgotten
/// ones was to a table or method that it depends on.
const PATTERNS_KEPT: usize = 1 << 17;

/// How far the time that an entry of format `c1` was stored may be off.
const STORED_WITHIN: Duration = Duration::from_millis(100);

pub(super) struct History {
    writes: Journal<Position>,
    /// It has every message after this one.
    known_since: Position,
    /// How many more patterns it takes from before that. None once the stream has no more.
    room_before: usize,
    /// Whether `known_since` is where the stream began.
    is_whole: bool,
}

impl Default for History {
    fn default() -> Self {
        Self {
            writes: Journal::new(PATTERNS_KEPT),
            known_since: Position::START,
            room_before: 0,
            is_whole: true,
        }
    }
}

impl History {
    pub fn start_after(&mut self, position: Position) {
        (self.known_since, self.room_before) = (position, PATTERNS_KEPT / 2);
        self.is_whole = position == Position::START;
    }

    /// Whether it has every message from there on.
    pub fn covers(&self, position: Position) -> bool {
        self.is_whole || self.known_since < position
    }

    pub fn add(&mut self, position: Position, patterns: Vec<Pattern>) {
        patterns.into_iter().for_each(|pattern| self.writes.push(pattern, position));
    }

    fn latest(&mut self, patterns: &[Pattern]) -> Position {
        patterns.iter().map(|read| self.writes.reaching(read)).max().unwrap_or_default()
    }
}

/// Redis's clock, from a command that read it.
#[derive(Clone, Copy)]
pub(super) struct ClockReading {
    pub sent: Instant,
    pub received: Instant,
    pub millis: u64,
}

impl ClockReading {
    pub fn now_at_least(self) -> u64 {
        self.millis + self.received.elapsed().as_millis() as u64
    }

    /// How long ago that time was, at most.
    pub fn age_of(self, millis: u64) -> Duration {
        Duration::from_millis(
            (self.millis + 1 + self.sent.elapsed().as_millis() as u64).saturating_sub(millis),
        )
    }
}

/// When a value was read from the database.
#[derive(Clone, Copy)]
pub(in crate::redis) enum ReadAt {
    Position(Position),
    /// That is all that an entry of format `c1` tells. Writes empty such entries themselves.
    Age(Duration),
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::redis) enum Judgement {
    Good,
    Outdated,
    /// A write of this node's reaches it, and Redis may not have that yet.
    Unconfirmed,
}

impl Namespace {
    /// For `judge`, from before the read. `None` if Redis cannot be trusted now.
    pub(in crate::redis) async fn horizon(&self) -> Option<u64> {
        self.until(|state| match state.status {
            Status::Starting => None,
            Status::Late | Status::CutOff(_) => Some(None),
            Status::Live => Some(Some(state.outbox.horizon())),
        })
        .await
    }

    pub(in crate::redis) fn has_unconfirmed(&self, patterns: &[Pattern], horizon: u64) -> bool {
        self.state.lock().outbox.reaches(patterns, horizon)
    }

    /// Learns of every write that Redis had when it gave `head`, back to the `oldest` of the entries
    /// that came with that. Nearly always this node knows them all already.
    pub(in crate::redis) async fn prepare(
        self: &Arc<Self>,
        head: &Value,
        [oldest, newest]: [Position; 2],
    ) -> Result<(), Outage> {
        let head = message::text(head).and_then(Position::parse).filter(|&head| head >= newest);
        let lacks_oldest =
            move |history: &History| oldest < history.known_since && history.room_before > 0;
        let is_ready = {
            let state = self.state.lock();
            head.is_some() && state.position >= head && !lacks_oldest(&state.history)
        };
        if is_ready {
            return Ok(());
        }
        let this = self.clone();
        let learning = self.server().run(async move {
            match head {
                Some(head) => this.reach(head).await?,
                None => _ = this.reach_end_of_stream().await?,
            }
            let (timeout, recalling) = (
                this.timeout(),
                tokio::spawn(async move {
                    let _alone = this.recalling.lock().await;
                    while lacks_oldest(&this.state.lock().history) {
                        this.recall().await?;
                    }
                    Ok(())
                }),
            );
            tokio::time::timeout(timeout, recalling)
                .await
                .map_err(|_| Outage)?
                .map_err(|_| Outage)?
        });
        learning.await.ok_or(Outage)?
    }

    /// Adds some of the messages from before those that it has, and returns the last vouch among them.
    pub(super) async fn recall(&self) -> Result<Option<FeedNote>, Outage> {
        let end = self.state.lock().history.known_since;
        let page = commands::messages_until(&self.stream, end, MESSAGES_PER_READ);
        let reply = self.server().send(vec![vec![page]]).await?;
        let state = &mut *self.state.lock();
        let history = &mut state.history;
        if history.known_since != end {
            return Ok(None);
        }
        let mut vouch = None;
        for message in reply.iter().flat_map(message::decode) {
            let body = message.body.filter(|_| message.position == history.known_since);
            // What came before a stream's first message is lost, if there was anything.
            history.is_whole = body.as_ref().is_some_and(|body| body.after == Position::START);
            let Some(body) = body.filter(|_| !history.is_whole) else { break };
            vouch = vouch.or(body.change.note.filter(|note| matches!(note, FeedNote::Vouch(..))));
            let patterns =
                body.change.patterns.unwrap_or_else(|| Self::widely(&body.change.targets));
            // The first page is read on connecting, and has the writes that are still settling.
            let age = state.clock.map_or(Duration::MAX, |clock| clock.age_of(message.position.0));
            self.tracker.remember(&patterns, nanos(age), nanos(body.change.hold));
            history.room_before = history.room_before.saturating_sub(patterns.len().max(1));
            history.add(message.position, patterns);
            history.known_since = body.after;
        }
        if history.known_since == end {
            history.room_before = 0;
        }
        Ok(vouch)
    }

    pub(in crate::redis) fn judge(
        &self,
        patterns: &[Pattern],
        read_at: ReadAt,
        horizon: u64,
    ) -> Judgement {
        let state = &mut *self.state.lock();
        let latest = state.history.latest(patterns);
        let is_good = match read_at {
            ReadAt::Position(position) => {
                latest.max(state.history.known_since) <= position
                    && Some(position) <= state.position
            }
            ReadAt::Age(age) => {
                latest == Position::START
                    || state.clock.is_some_and(|it| it.age_of(latest.0) > age + STORED_WITHIN)
            }
        };
        match is_good {
            _ if state.outbox.reaches(patterns, horizon) => Judgement::Unconfirmed,
            true => Judgement::Good,
            false => Judgement::Outdated,
        }
    }
}
