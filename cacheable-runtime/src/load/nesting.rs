//! Knows which loads the running code is inside, so that it never waits for one of them.
//!
//! A load is on the thread's stack only while its body is being polled, which works on any executor.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Call;
use crate::limits::Limits;
use crate::sync::thread_local;

/// Threads take ids in runs of this many, so that a miss writes no shared counter.
const RUN: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct LoaderId(u64);

struct Frame {
    loader: LoaderId,
    /// The id of its `Limits`, or 0.
    limits: usize,
}

thread_local! {
    static NEXT_ID: Cell<u64> = const { Cell::new(0) };
    static IN_BOOKKEEPING: Cell<bool> = const { Cell::new(false) };
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

impl LoaderId {
    #[inline]
    pub(super) fn new() -> Self {
        static NEXT_RUN: AtomicU64 = AtomicU64::new(0);
        NEXT_ID.with(|next| {
            let id = match next.get() {
                id if id % RUN == 0 => NEXT_RUN.fetch_add(RUN, Relaxed),
                id => id,
            };
            next.set(id + 1);
            Self(id)
        })
    }
}

/// In a thread-local destructor the frames may be gone, and `lock_timeout` stands in for them.
#[inline]
fn with_frames<R: Default>(use_frames: impl FnOnce(&mut Vec<Frame>) -> R) -> R {
    FRAMES.try_with(|frames| use_frames(&mut frames.borrow_mut())).unwrap_or_default()
}

pub(super) struct Inside(());

#[inline]
pub(super) fn enter(call: &Call<'_>) -> Inside {
    let (loader, limits) = (call.loader, call.options.limits.as_ref().map_or(0, Limits::id));
    with_frames(move |frames| frames.push(Frame { loader, limits }));
    Inside(())
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        with_frames(Vec::pop);
    }
}

pub(crate) struct Bookkeeping {
    /// The call came from a `Clone` or `Drop` that other bookkeeping ran.
    is_nested: bool,
}

/// Marks work that clones or drops values while the thread may own loads, outside their bodies.
#[inline]
pub(crate) fn bookkeeping() -> Bookkeeping {
    Bookkeeping { is_nested: IN_BOOKKEEPING.with(|flag| flag.replace(true)) }
}

impl Drop for Bookkeeping {
    #[inline]
    fn drop(&mut self) {
        IN_BOOKKEEPING.with(|flag| flag.set(self.is_nested));
    }
}

impl Bookkeeping {
    /// Whether one of `loaders` may be unable to go on until the call behind this work returns.
    pub fn may_hold_up(&self, loaders: &[LoaderId]) -> bool {
        self.is_nested
            || with_frames(|frames| frames.iter().any(|frame| loaders.contains(&frame.loader)))
    }
}

pub(super) fn holds_permit(limits: &Limits) -> bool {
    with_frames(|frames| frames.iter().any(|frame| frame.limits == limits.id()))
}
