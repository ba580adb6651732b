//! Knows which loads the running code is inside.
//!
//! A load is on the thread's stack only while it is being polled, which works on any executor.

use std::cell::{Cell, RefCell};
use std::num::NonZeroU64;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::shard::LoaderId;
use crate::sync::thread_local;

/// Threads take ids in runs of this many, so that a miss writes no shared counter.
const RUN: u64 = 1 << 16;

thread_local! {
    static NEXT_ID: Cell<u64> = const { Cell::new(0) };
    /// Apart from the rest, so that a load which is not nested touches nothing else.
    static INNERMOST: Cell<Option<LoaderId>> = const { Cell::new(None) };
    static OUTER: RefCell<Vec<LoaderId>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(super) fn new_loader() -> LoaderId {
    static NEXT_RUN: AtomicU64 = AtomicU64::new(0);
    NEXT_ID.with(|next| {
        let id = match next.get() {
            id if id % RUN == 0 => NEXT_RUN.fetch_add(RUN, Relaxed),
            id => id,
        };
        next.set(id + 1);
        LoaderId(NonZeroU64::MIN.saturating_add(id))
    })
}

/// In a thread-local destructor the list may be gone, and `lock_timeout` stands in for it.
#[inline(never)]
fn with_outer<R: Default>(act: impl FnOnce(&mut Vec<LoaderId>) -> R) -> R {
    OUTER.try_with(|outer| act(&mut outer.borrow_mut())).unwrap_or_default()
}

pub(crate) struct Inside(Option<LoaderId>);

/// Hold the result while a load runs users' code: its body, or a `Clone` or `Drop`.
#[inline]
pub(super) fn enter(loader: LoaderId) -> Inside {
    let outer = INNERMOST.with(|innermost| innermost.replace(Some(loader)));
    if let Some(outer) = outer {
        with_outer(|list| list.push(outer));
    }
    Inside(outer)
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        INNERMOST.with(|innermost| innermost.set(self.0));
        if self.0.is_some() {
            with_outer(Vec::pop);
        }
    }
}

/// The loads around the innermost one.
pub(super) fn enclosing() -> Vec<LoaderId> {
    with_outer(|outer| outer.clone())
}
