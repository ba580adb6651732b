//! Knows whether the running code is inside a cached body or a transaction.
//!
//! Each says so only while it is being polled, which works on any executor, and through `join!` and
//! `select!`. A spawned task is inside neither.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use super::{Quality, Trace};
use crate::sync::thread_local;

const IN_BODY: u8 = 1;
const IN_TRANSACTION: u8 = 2;

thread_local! {
    // None has a destructor, so that they work while a thread exits too.
    /// All that a hit reads.
    static FLAGS: Cell<u8> = const { Cell::new(0) };
    static LOAD: Cell<Option<NonZeroU64>> = const { Cell::new(None) };
    /// Made by the body's first cached call.
    static TRACE: Cell<Option<ManuallyDrop<Arc<Trace>>>> = const { Cell::new(None) };
}

/// Whether a cached call has more to do than to look its key up.
#[inline(always)]
pub(crate) fn is_active() -> bool {
    FLAGS.with(Cell::get) != 0
}

#[inline]
pub(crate) fn is_in_transaction() -> bool {
    FLAGS.with(Cell::get) & IN_TRANSACTION != 0
}

/// Restores the flags when it is dropped.
pub(crate) struct Flagged(u8);

#[inline]
fn flag(flag: u8) -> Flagged {
    Flagged(FLAGS.with(|flags| flags.replace(flags.get() | flag)))
}

impl Drop for Flagged {
    #[inline]
    fn drop(&mut self) {
        FLAGS.with(|flags| flags.set(self.0));
    }
}

pub(crate) fn enter_transaction() -> Flagged {
    flag(IN_TRANSACTION)
}

#[inline]
fn swap_trace(trace: Option<Arc<Trace>>) -> Option<Arc<Trace>> {
    TRACE.with(|it| it.replace(trace.map(ManuallyDrop::new))).map(ManuallyDrop::into_inner)
}

pub(crate) struct InBody<'a> {
    trace: &'a OnceLock<Arc<Trace>>,
    outer: (Option<NonZeroU64>, Option<Arc<Trace>>),
    _flagged: Flagged,
}

/// Hold the result while the body of `load` runs. Its cached calls, if any, end up in `trace`.
#[inline]
pub(crate) fn enter_body(load: NonZeroU64, trace: &OnceLock<Arc<Trace>>) -> InBody<'_> {
    let outer = (LOAD.with(|it| it.replace(Some(load))), swap_trace(trace.get().cloned()));
    InBody { trace, outer, _flagged: flag(IN_BODY) }
}

impl Drop for InBody<'_> {
    #[inline]
    fn drop(&mut self) {
        LOAD.with(|it| it.set(self.outer.0));
        if let Some(trace) = swap_trace(self.outer.1.take()) {
            self.trace.get_or_init(|| trace);
        }
    }
}

/// The trace of the body that is running, if one is.
#[inline]
pub(crate) fn trace() -> Option<Arc<Trace>> {
    LOAD.with(Cell::get).map(trace_of)
}

fn trace_of(load: NonZeroU64) -> Arc<Trace> {
    let trace = swap_trace(None).unwrap_or_else(|| Trace::new(load));
    swap_trace(Some(Arc::clone(&trace)));
    trace
}

/// Notes a call whose answer has no patterns to stand for it.
#[inline]
pub(crate) fn spoil(quality: Quality) {
    trace().inspect(|trace| trace.spoil(quality));
}
