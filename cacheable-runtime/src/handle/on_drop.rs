//! A write that is made when a value is dropped.

use std::{fmt, mem, thread};

use crate::engine::write::{Targets, as_one_step};
use crate::shard::step::Certainty;
use crate::tier::Receipt;

/// Invalidates a key when it is dropped. Get it from [`Handle::invalidate_on_drop`](super::Handle::invalidate_on_drop).
#[must_use = "this invalidates the key at once unless it is kept until the transaction ends"]
pub struct InvalidateOnDrop(pub(super) Targets);

impl InvalidateOnDrop {
    /// Adds another's keys, so that all are invalidated in one step.
    pub fn and(mut self, mut other: Self) -> Self {
        // The longer list stays where it is, so that joining many takes linear time either way round.
        if self.0.len() < other.0.len() {
            mem::swap(&mut self, &mut other);
        }
        self.0.append(&mut other.0);
        self
    }

    /// Invalidates now, as dropping would, and returns the receipt.
    pub fn finish(mut self) -> Receipt {
        as_one_step(mem::take(&mut self.0), Certainty::Finished)
    }
}

impl Drop for InvalidateOnDrop {
    fn drop(&mut self) {
        let certainty = if thread::panicking() { Certainty::InDoubt } else { Certainty::Finished };
        as_one_step(mem::take(&mut self.0), certainty);
    }
}

impl fmt::Debug for InvalidateOnDrop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InvalidateOnDrop").finish_non_exhaustive()
    }
}
