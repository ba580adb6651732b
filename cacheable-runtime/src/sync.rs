//! The primitives that order loads and writes, in one place so that a model checker can stand in.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
pub(crate) use std::thread_local;

pub(crate) use parking_lot::Mutex;

/// Drives a future on this thread, so that sync callers share the async code.
#[inline]
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    // Most calls never wait, and so need no waker.
    let (mut waker, mut parker) = (None, None::<parking::Parker>);
    loop {
        let context = &mut Context::from_waker(waker.as_ref().unwrap_or(Waker::noop()));
        match (future.as_mut().poll(context), &parker) {
            (Poll::Ready(output), _) => return output,
            (Poll::Pending, Some(parker)) => parker.park(),
            (Poll::Pending, None) => {
                waker = Some(parker.insert(parking::Parker::new()).unparker().into());
            }
        }
    }
}
