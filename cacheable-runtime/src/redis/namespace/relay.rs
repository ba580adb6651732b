//! Has one node read the feed for the whole fleet, and passes on how far it has come.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Namespace, Status};
use crate::redis::format::entry::{self, head};
use crate::redis::format::message::{Change, FeedNote, Position};
use crate::redis::format::{names, token};
use crate::redis::server::commands::{self, Swap};
use crate::tier::{Fleet, FleetMark, Receipt, Relayed, Reported};
use crate::time::nanos;

/// How long the fleet goes without a reader that has died.
const LIFE: Duration = Duration::from_secs(2);
const TRY_EVERY: Duration = Duration::from_millis(400);

/// A reader that has gone this many times `max_lag` without catching up lets another node try.
const LAGS_TOLERATED: u64 = 2;

/// With more, the oldest is passed by the mark that passes the next.
const ASKS_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct Relay {
    feed: Option<Weak<dyn Relayed>>,
    /// This node's tickets that no mark has passed yet, by where in the stream they are.
    asks: VecDeque<(Position, u64)>,
}

impl Fleet for Namespace {
    fn join(self: Arc<Self>, feed: Weak<dyn Relayed>) {
        self.state.lock().relay.feed = Some(feed.clone());
        self.server().spawn(self.clone().stand(feed));
    }

    fn ask(self: Arc<Self>, ticket: u64) {
        self.queue(None, Change { note: Some(FeedNote::Ask(ticket)), ..Change::default() });
    }

    fn mark(&self) -> Option<FleetMark> {
        let state = self.state.lock();
        let Position(millis, sequence) = state.position?;
        Some(FleetMark { position: (millis, sequence), millis: state.clock?.now_at_least() })
    }

    fn vouch(self: Arc<Self>, mark: FleetMark, tables: &[Reported]) {
        self.queue(
            None,
            Change { note: Some(FeedNote::Vouch(mark, tables.into())), ..Change::default() },
        );
    }

    fn confirm(self: Arc<Self>) -> Receipt {
        self.flush()
    }
}

impl Namespace {
    /// Takes and keeps the reader's lease. A reader that is cut off goes on, as a second does no harm.
    async fn stand(self: Arc<Self>, feed: Weak<dyn Relayed>) {
        let key = names::reader(&self.name);
        let lease = entry::encode(&key, Position::START, token(), None);
        let swap = |expected, new| self.swap(commands::swap(&key, expected, new, LIFE));
        let mut has_lease = false;
        while let Some(lags) = feed.upgrade().map(|feed| feed.lags()) {
            let set_reader = |is_reader| feed.upgrade().inspect(|feed| feed.set_reader(is_reader));
            if lags >= LAGS_TOLERATED {
                set_reader(false);
                swap(head(&lease), &[]).await;
                tokio::time::sleep(2 * TRY_EVERY).await;
            }
            let is_live = self.until(|state| matches!(state.status, Status::Live).then_some(()));
            if tokio::time::timeout(TRY_EVERY, is_live).await.is_err() {
                continue;
            }
            let mut outcome = None;
            if has_lease {
                outcome = swap(head(&lease), &lease).await;
            }
            if outcome != Some(Swap::Done) {
                outcome = swap(&[], &lease).await;
            }
            // Without memory for a lease, the reader stays who it is.
            if let Some(outcome) = outcome.filter(|outcome| *outcome != Swap::Full) {
                has_lease = outcome == Swap::Done;
                set_reader(has_lease);
            }
            tokio::time::sleep(TRY_EVERY).await;
        }
        swap(head(&lease), &[]).await;
    }

    /// For when this node has skipped messages, and its own asks may be among them.
    pub(super) fn ask_again(&self) {
        let feed = self.state.lock().relay.feed.as_ref().and_then(Weak::upgrade);
        feed.inspect(|feed| feed.ask_again());
    }

    /// Acts on a note, once all the messages up to it have been applied. That may run users' `Drop`.
    pub(super) fn take_note(&self, note: FeedNote, position: Position, is_own: bool) {
        let mut state = self.state.lock();
        let (clock, Relay { feed, asks }) = (state.clock, &mut state.relay);
        let Some(feed) = feed.as_ref().and_then(Weak::upgrade) else { return };
        match note {
            FeedNote::Ask(ticket) if is_own => {
                asks.drain(..asks.len().saturating_sub(ASKS_KEPT));
                asks.push_back((position, ticket));
                drop(state);
            }
            FeedNote::Ask(_) => {
                drop(state);
                feed.hurry();
            }
            FeedNote::Vouch(FleetMark { position: (millis, sequence), millis: time }, tables) => {
                let passed = asks.partition_point(|&(at, _)| at <= Position(millis, sequence));
                let ticket = asks.drain(..passed).map(|(_, ticket)| ticket).max().unwrap_or(0);
                drop(state);
                if let Some(clock) = clock.filter(|_| !is_own) {
                    feed.vouched(ticket, nanos(clock.age_of(time)), &tables);
                }
            }
        }
    }
}
