//! What a feed and the second tier know of each other. One node of a fleet reads the feed. Its writes
//! reach the others as any do, and are followed by word of how far it has come.

use std::sync::{Arc, Weak};

use super::Receipt;
use crate::pattern::TableId;
use crate::time::Nanos;

/// A moment, in terms that every node understands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FleetMark {
    /// The last message that the reader had applied.
    pub position: (u64, u64),
    /// On Redis's clock.
    pub millis: u64,
}

/// A table that a feed reports, and a digest of its whole name, as one id covers every schema.
pub(crate) type Reported = [TableId; 2];

pub(crate) trait Fleet: Send + Sync {
    /// Has this node stand for reader from now on.
    fn join(self: Arc<Self>, feed: Weak<dyn Relayed>);
    /// Asks the reader for a mark that comes after this call.
    fn ask(self: Arc<Self>, ticket: u64);
    fn mark(&self) -> Option<FleetMark>;
    /// Tells the others that all changes to these tables before the mark have been written.
    fn vouch(self: Arc<Self>, mark: FleetMark, tables: &[Reported]);
    fn confirm(self: Arc<Self>) -> Receipt;
}

pub(crate) trait Relayed: Send + Sync {
    fn set_reader(&self, is_reader: bool);
    /// How long it has been the reader without catching up, in multiples of `max_lag`.
    fn lags(&self) -> u64;
    /// What this node has asked for may have been lost.
    fn ask_again(&self);
    /// Another node is waiting for a mark.
    fn hurry(&self);
    /// The reader has vouched for a mark that is this old, and that came after the ticket was issued.
    fn vouched(self: Arc<Self>, ticket: u64, age: Nanos, tables: &[Reported]);
}
