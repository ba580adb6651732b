use std::sync::Arc;
use std::time::Duration;

use super::Namespace;
use crate::remote::format::message::{Change, Target};
use crate::write::Receipt;

/// A hold in Redis outlives the process that asked for it, so it must end whatever `lock_timeout` is.
const LONGEST_HOLD: Duration = Duration::from_secs(60 * 60);

/// Writes that this process already respects, and that go to Redis when this is sent or dropped.
///
/// The local copies must be dropped in between. Any sooner, and a call could restore one from
/// Redis; any later, and a call could fill Redis from one.
#[derive(Default)]
pub(crate) struct Announcement(Vec<(Arc<Namespace>, Change)>);

impl Announcement {
    pub(in crate::remote) fn add(&mut self, to: &Arc<Namespace>, target: Target, hold: Duration) {
        to.state.lock().outbox.mark(std::slice::from_ref(&target));
        let known = self.0.iter().position(|(other, _)| Arc::ptr_eq(other, to));
        let index = known.unwrap_or_else(|| {
            self.0.push((to.clone(), Change::default()));
            self.0.len() - 1
        });
        let change = &mut self.0[index].1;
        change.targets.push(target);
        change.hold = change.hold.max(hold.min(LONGEST_HOLD));
    }

    /// Clears the methods that this node has never called as well.
    pub fn add_everything(&mut self, to: &Arc<Namespace>) {
        self.add(to, Target::everything(), Duration::ZERO);
    }

    #[inline]
    pub fn send(mut self) -> Receipt {
        let mut receipt = Receipt::default();
        while let Some((namespace, change)) = self.0.pop() {
            namespace.queue(change);
            receipt.join(namespace.flush());
        }
        receipt
    }
}

impl Drop for Announcement {
    #[inline]
    fn drop(&mut self) {
        while let Some((namespace, change)) = self.0.pop() {
            namespace.queue(change);
        }
    }
}
