//! A write on its way from its step in this process to the outbox.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::Namespace;
use crate::pattern::Pattern;
use crate::redis::format::message::{Change, Extent, Target};
use crate::tier::{Announcement, Notice, Receipt};
use crate::time::Nanos;

/// A hold in Redis outlives the process that asked for it, so it must end whatever `lock_timeout` is.
const LONGEST_HOLD: Duration = Duration::from_secs(60 * 60);

struct Unsent {
    namespace: Arc<Namespace>,
    /// See `Outbox::open`.
    serial: u64,
    change: Change,
}

impl Namespace {
    fn unsent<'a>(self: &Arc<Self>, announcement: &'a mut Announcement) -> &'a mut Unsent {
        let new = || {
            let serial = self.state.lock().outbox.open();
            Unsent { namespace: self.clone(), serial, change: Change::default() }
        };
        announcement.notice(|unsent: &Unsent| Arc::ptr_eq(&unsent.namespace, self), new)
    }

    pub fn announce(
        self: &Arc<Self>,
        patterns: &[Pattern],
        hold: Nanos,
        announcement: &mut Announcement,
    ) {
        if patterns.is_empty() {
            return;
        }
        let Unsent { serial, change, .. } = self.unsent(announcement);
        self.state.lock().outbox.mark(*serial, patterns);
        change.patterns.get_or_insert_default().extend_from_slice(patterns);
        change.hold = change.hold.max(Duration::from_nanos(hold).min(LONGEST_HOLD));
        // Format `c1` can only clear for these. Its nodes hear of no method without `remote`.
        for pattern in patterns.iter().filter(|pattern| !pattern.is_one_call()) {
            let target = match pattern.method() {
                Some(method) => {
                    self.name_of(method).map(|method| Target { method, extent: Extent::All })
                }
                None => Some(Target::everything()),
            };
            change.targets.extend(target.filter(|target| change.targets.last() != Some(target)));
        }
    }

    pub(in crate::redis) fn announce_target(
        self: &Arc<Self>,
        target: Target,
        announcement: &mut Announcement,
    ) {
        self.unsent(announcement).change.targets.push(target);
    }
}

impl Notice for Unsent {
    fn send(self: Box<Self>) -> Receipt {
        let namespace = self.namespace.clone();
        drop(self);
        namespace.flush()
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.namespace.queue(Some(self.serial), mem::take(&mut self.change));
    }
}
