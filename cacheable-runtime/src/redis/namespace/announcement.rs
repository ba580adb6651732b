//! A write on its way from its step in this process to the outbox.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::Namespace;
use crate::pattern::Pattern;
use crate::redis::format::message::{Change, Target};
use crate::tier::{Announcement, Notice, Receipt};
use crate::time::Nanos;

/// A hold in Redis outlives the process that asked for it, so it must end whatever `lock_timeout` is.
const LONGEST_HOLD: Duration = Duration::from_secs(60 * 60);

struct Unsent(Arc<Namespace>, Change);

impl Namespace {
    pub(in crate::redis) fn announce(
        self: &Arc<Self>,
        target: Target,
        hold: Duration,
        announcement: &mut Announcement,
    ) {
        self.state.lock().outbox.mark(std::slice::from_ref(&target));
        let is_own = |unsent: &Unsent| Arc::ptr_eq(&unsent.0, self);
        let Unsent(_, change) =
            announcement.notice(is_own, || Unsent(self.clone(), Change::default()));
        change.targets.push(target);
        change.hold = change.hold.max(hold.min(LONGEST_HOLD));
    }

    pub fn announce_patterns(
        self: &Arc<Self>,
        patterns: &[Pattern],
        hold: Nanos,
        announcement: &mut Announcement,
    ) {
        if !patterns.is_empty() {
            self.announce(Target::everything(), Duration::from_nanos(hold), announcement);
        }
    }

    /// Clears the methods that this node has never called as well.
    pub fn announce_everything(self: &Arc<Self>, announcement: &mut Announcement) {
        self.announce(Target::everything(), Duration::ZERO, announcement);
    }
}

impl Notice for Unsent {
    fn send(self: Box<Self>) -> Receipt {
        let namespace = self.0.clone();
        drop(self);
        namespace.flush()
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.0.queue(mem::take(&mut self.1));
    }
}
