//! A node's position in its namespace's stream.
//!
//! It means that every write up to there has been applied to the local copies. When that can no
//! longer be shown, the copies are dropped and the position starts afresh.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::subscriber::MESSAGES_PER_READ;
use super::{ClockReading, Namespace, Status, fell_behind};
use crate::pattern::Pattern;
use crate::redis::format::message::{self, Body, Change, Message, Position};
use crate::redis::server::{Outage, commands};
use crate::tier::Announcement;

/// A node that is further behind than this drops its copies, which is quicker than catching up.
const LONGEST_LAG: Duration = Duration::from_secs(1);

/// The stream as Redis has it.
#[derive(Clone, Copy)]
struct End {
    position: Position,
    /// Redis's milliseconds.
    now: u64,
    /// For how long some write is still in doubt. A node that has not seen it must doubt everything.
    doubt: Duration,
    /// No such write is before this.
    doubt_since: Position,
}

impl Namespace {
    /// Applies messages up to the first that does not follow on, if any; then returns `false`.
    pub(super) async fn receive(self: &Arc<Self>, messages: Vec<Message>) -> bool {
        let (start, is_full) =
            (self.position().unwrap_or_default(), messages.len() >= MESSAGES_PER_READ);
        let (mut position, mut bodies, mut unbroken) = (start, Vec::new(), true);
        for message in messages.into_iter().filter(|m| m.position > start) {
            let Some(body) = message.following(&mut position) else {
                unbroken = false;
                break;
            };
            bodies.push((position, body));
        }
        let is_simple =
            bodies.iter().all(|(_, body)| body.from == self.node && body.change.note.is_none());
        unbroken &= match is_simple {
            true => {
                self.take_in(bodies);
                true
            }
            false => self.elsewhere(|this| this.take_in(bodies)).await,
        };
        self.update(|state| {
            state.lagging_since = is_full.then(|| state.lagging_since.unwrap_or_else(Instant::now));
            if state.lagging_since.take_if(|since| since.elapsed() > LONGEST_LAG).is_some() {
                fell_behind().trace();
                (state.fell_behind_at, unbroken) = (Some(Instant::now()), false);
            }
            state.missed_messages |= !unbroken;
        });
        unbroken
    }

    fn take_in(&self, bodies: Vec<(Position, Body)>) {
        for (position, Body { after, from, mut change }) in bodies {
            let (hold, note, is_own) = (change.hold, change.note.take(), from == self.node);
            change.targets.retain(|_| !is_own);
            let patterns = self.patterns_of(change);
            if !is_own {
                self.apply(&patterns, hold);
            }
            let mut state = self.state.lock();
            if after == Position::START {
                state.history.start_after(position);
            }
            state.history.add(position, patterns);
            state.position = Some(position);
            drop(state);
            note.into_iter().for_each(|note| self.take_note(note, position, is_own));
        }
    }

    /// Makes sure that the position is in the stream, and returns the stream's last position.
    pub(super) async fn check_stream(self: &Arc<Self>) -> Result<Position, Outage> {
        let end @ End { position: head, now, .. } = self.end_of_stream().await?;
        let (position, missed_messages, was_cut_off) = {
            let state = self.state.lock();
            let cut_off = matches!(state.status, Status::CutOff(_));
            let position = state.position.filter(|p| *p != Position::START);
            (position, state.missed_messages, cut_off)
        };
        let Some(position) = position else {
            // Copies may have been stored ever since the Cache was built, so start from there.
            let age = self.built.elapsed().as_millis() as u64;
            let built = Position(now.saturating_sub(age + 1), u64::MAX);
            match self.last_position(built).await? {
                _ if missed_messages => self.start_afresh(end).await,
                // The stream may have been emptied in that time.
                None if was_cut_off => self.start_afresh(end).await,
                found => self.update(|state| {
                    state.position = Some(found.unwrap_or_default());
                    state.history.start_after(found.unwrap_or_default());
                }),
            }
            if let Some(vouch) = self.recall().await? {
                self.take_note(vouch, head, false);
            }
            if !end.doubt.is_zero() && !self.state.lock().history.covers(end.doubt_since) {
                self.elsewhere(move |this| this.apply(&Pattern::everything(), end.doubt)).await;
            }
            return Ok(head);
        };
        if missed_messages && position < head {
            self.start_afresh(end).await;
            return Ok(head);
        }
        if position == head && !missed_messages {
            return Ok(head);
        }
        match self.last_position(position).await? {
            Some(found) if found == position && !missed_messages => {}
            Some(found) if found < position => {
                // Redis has gone back in time, and with it entries that were invalidated.
                self.announce(&Pattern::everything(), 0, &mut Announcement::default());
                self.start_afresh(end).await;
            }
            _ => self.start_afresh(end).await,
        }
        Ok(head)
    }

    /// Waits until this node has applied the stream's last message, and returns where that is.
    pub(in crate::redis) async fn reach_end_of_stream(&self) -> Result<Position, Outage> {
        let end = self.end_of_stream().await?.position;
        self.reach(end).await?;
        Ok(end)
    }

    pub(super) async fn reach(&self, position: Position) -> Result<(), Outage> {
        let reached = self.until(|state| match state.status {
            Status::CutOff(_) => Some(Err(Outage)),
            _ => (state.position >= Some(position)).then_some(Ok(())),
        });
        let reached = tokio::time::timeout(self.timeout(), reached).await;
        reached.unwrap_or(Err(Outage))
    }

    /// Some of the writes that follow `position`, which moves past them. `None` if the stream no
    /// longer has the next one.
    pub(in crate::redis) async fn changes_after(
        &self,
        position: &mut Position,
    ) -> Result<Option<Vec<Change>>, Outage> {
        let range = commands::messages_after(&self.stream, *position, MESSAGES_PER_READ);
        let reply = self.server().send(vec![vec![range]]).await?;
        let messages = reply.iter().flat_map(message::decode);
        let changes: Option<Vec<_>> =
            messages.map(|m| Some(m.following(position)?.change)).collect();
        Ok(changes.filter(|changes| !changes.is_empty()))
    }

    /// A missing stream is started again, which every node that followed the old one sees as a gap.
    async fn end_of_stream(&self) -> Result<End, Outage> {
        let sent = Instant::now();
        let reply = self.server().send(vec![vec![self.append(&[], Duration::ZERO)]]).await?.pop();
        let (end, now, doubt, longest): (String, u64, u64, u64) =
            reply.and_then(|reply| redis::from_redis_value(reply).ok()).ok_or(Outage)?;
        self.state.lock().clock =
            Some(ClockReading { sent, received: Instant::now(), millis: now });
        Ok(End {
            position: Position::parse(&end).ok_or(Outage)?,
            now,
            doubt: Duration::from_millis(doubt),
            doubt_since: Position(now.saturating_sub(longest), 0),
        })
    }

    async fn last_position(&self, end: Position) -> Result<Option<Position>, Outage> {
        let last = commands::messages_until(&self.stream, end, 1);
        let reply = self.server().send(vec![vec![last]]).await?;
        Ok(reply.first().and_then(message::first_position))
    }

    async fn start_afresh(self: &Arc<Self>, End { position: head, doubt, .. }: End) {
        let dropped = self.elsewhere(move |this| this.apply(&Pattern::everything(), doubt)).await;
        self.update(|state| {
            state.history.start_after(head);
            (state.position, state.missed_messages) = (Some(head), !dropped);
        });
        self.ask_again();
    }

    /// Dropping and decoding run users' code, which must not hold up Redis's replies.
    /// Returns `false` if it panicked.
    async fn elsewhere(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) -> bool {
        let this = self.clone();
        tokio::task::spawn_blocking(move || work(&this)).await.is_ok()
    }
}
