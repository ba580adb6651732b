//! Several writes as one step.
//!
//! If they came one after another, a method that was invalidated first could refill from one that
//! has yet to be. So every key is first dropped and held, and no key is let go until all are.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::vec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Certainty {
    /// The database write is over, one way or the other.
    Finished,
    /// Its task panicked or was cancelled, and it may yet commit.
    InDoubt,
}

/// One write to one method, whatever its types. It has a part for each shard that it reaches.
pub(crate) trait Write: Send + Sync {
    fn parts(&self) -> usize;
    /// Drops the part's keys, and holds them.
    fn begin(&self, part: usize, certainty: Certainty);
    /// Lets them go.
    fn end(&self, part: usize);
    /// Frees what was dropped, now that it holds up nothing.
    fn clean_up(&self, part: usize);
}

/// Makes the writes in this process.
pub(crate) fn run<'a>(writes: impl Iterator<Item = &'a dyn Write>, certainty: Certainty) {
    let parts = writes.flat_map(|write| (0..write.parts()).map(move |part| (write, part)));
    let parts: Vec<Part<'_>> = parts.collect();
    let each = |action| Each { rest: parts.clone().into_iter(), action };
    let begin = |(write, part): Part<'_>| write.begin(part, certainty);
    // Dropped in the reverse order.
    let _clean_up = each(&|(write, part): Part<'_>| write.clean_up(part));
    let _end = each(&|(write, part): Part<'_>| write.end(part));
    let _fence = (parts.len() > 1).then_some(RaiseFence);
    let _begin = each(&begin);
}

type Part<'a> = (&'a dyn Write, usize);

/// Acts on each part when dropped, so a value whose `Drop` panics on the way spares no target.
struct Each<'a, 'f> {
    rest: vec::IntoIter<Part<'a>>,
    action: &'f dyn Fn(Part<'_>),
}

impl Drop for Each<'_, '_> {
    fn drop(&mut self) {
        if !self.rest.as_slice().is_empty() {
            let mut unfinished = Each { rest: std::mem::take(&mut self.rest), action: self.action };
            unfinished.rest.by_ref().for_each(self.action);
        }
    }
}

static FENCES: AtomicU64 = AtomicU64::new(0);

struct RaiseFence;

impl Drop for RaiseFence {
    fn drop(&mut self) {
        FENCES.fetch_add(1, SeqCst);
    }
}

/// Divides the time in which a step may have dropped only some of its keys from the time after.
///
/// A load that starts before it can read one of the other keys, and pass the old value to a load that
/// joins it. So all such loads close to newcomers at once, before the step lets go of its first key.
/// Another step may close them sooner, which costs a load.
#[derive(Clone, Copy)]
pub(crate) struct WriteFence(u64);

impl WriteFence {
    pub fn next() -> Self {
        Self(FENCES.load(SeqCst))
    }

    pub fn has_passed(self) -> bool {
        FENCES.load(SeqCst) != self.0
    }
}
