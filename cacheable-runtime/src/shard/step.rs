//! Several writes as one step.
//!
//! If they came one after another, a method that was invalidated first could refill from one that
//! has yet to be, through a spawned task that leaves no dependency. So every key is first dropped and held, and no key is let go until all are.

use std::cell::RefCell;
use std::vec;

use crate::dependency::{Unfinished, WriteFence};
use crate::time::Nanos;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Certainty {
    /// The database write is over, one way or the other.
    Finished,
    /// Its task panicked or was cancelled, and it may yet commit.
    InDoubt,
}

impl Certainty {
    /// For how long the write is in doubt, if it is.
    pub fn doubt(self, lasts: Nanos) -> Option<Nanos> {
        (self == Self::InDoubt).then_some(lasts)
    }
}

/// One write, whatever its types. It has a part for each shard and tracker that it goes to.
pub(crate) trait Write: Send + Sync {
    fn parts(&self) -> usize;
    /// Drops the part's keys, and holds them.
    fn begin(&self, part: usize, certainty: Certainty) -> Option<Unfinished<'_>>;
    /// Lets them go.
    fn end(&self, part: usize);
    /// Frees what was dropped, now that it holds up nothing.
    fn clean_up(&self, part: usize);
}

/// Makes the writes in this process.
pub(crate) fn run<'a>(writes: impl Iterator<Item = &'a dyn Write>, certainty: Certainty) {
    let parts = writes.flat_map(|write| (0..write.parts()).map(move |part| (write, part)));
    let parts: Vec<Part<'_>> = parts.collect();
    // Dropped in the reverse order.
    let _clean_up = Each::new(&parts, &|(write, part)| write.clean_up(part));
    let _end = Each::new(&parts, &|(write, part)| write.end(part));
    let unfinished = RefCell::new(Vec::new());
    let begin = |(write, part): Part<'a>| {
        let begun = write.begin(part, certainty);
        unfinished.borrow_mut().extend(begun);
    };
    let _fence = (parts.len() > 1).then_some(RaiseFence);
    let _begin = Each::new(&parts, &begin);
}

type Part<'a> = (&'a dyn Write, usize);

/// Acts on each part when dropped, so a value whose `Drop` panics on the way spares no target.
struct Each<'a, 'f> {
    rest: vec::IntoIter<Part<'a>>,
    action: &'f dyn Fn(Part<'a>),
}

impl<'a, 'f> Each<'a, 'f> {
    fn new(parts: &[Part<'a>], action: &'f dyn Fn(Part<'a>)) -> Self {
        Self { rest: Vec::from(parts).into_iter(), action }
    }
}

impl Drop for Each<'_, '_> {
    fn drop(&mut self) {
        if !self.rest.as_slice().is_empty() {
            let mut unfinished = Each { rest: std::mem::take(&mut self.rest), action: self.action };
            unfinished.rest.by_ref().for_each(self.action);
        }
    }
}

/// Divides the time in which a step may have dropped only some of its keys from the time after.
///
/// A load that starts before it can read one of the other keys, and pass the old value to a load that
/// joins it. So all such loads close to newcomers at once, before the step lets go of its first key.
struct RaiseFence;

impl Drop for RaiseFence {
    fn drop(&mut self) {
        WriteFence::raise();
    }
}
