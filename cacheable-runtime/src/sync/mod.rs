//! The primitives that order threads. In this crate's unit tests they are `shuttle`'s, so a unit
//! test that uses them has to run inside `model::check`. `tests/loom` supplies a third set.

pub(crate) mod barrier;
#[cfg(not(test))]
mod lock;
#[cfg(not(test))]
pub(crate) mod thread_number;

#[cfg(test)]
pub(crate) use checked::*;
pub(crate) use once_cell::race::OnceBox;
#[cfg(not(test))]
pub(crate) use real::*;

#[cfg(not(test))]
mod real {
    use std::cell::Cell;
    pub(crate) use std::sync::atomic;
    pub(crate) use std::thread_local;

    pub(crate) use parking_lot::Mutex;

    pub(crate) use crate::sync::lock::{Lock, LockGuard};

    thread_local!(static BLOCKING: Cell<bool> = const { Cell::new(false) });

    pub(crate) fn block_on<F: IntoFuture>(future: F) -> F::Output {
        struct Restore(bool);
        impl Drop for Restore {
            fn drop(&mut self) {
                BLOCKING.set(self.0);
            }
        }
        let _restore = Restore(BLOCKING.replace(true));
        pollster::block_on(future)
    }

    /// Whether this thread is inside [`block_on`], and so runs no tasks of its runtime.
    #[cfg(feature = "redis")]
    pub(crate) fn is_blocking() -> bool {
        BLOCKING.get()
    }

    /// For a thread that is about to lock again, and would otherwise starve those that wait.
    pub(crate) fn unlock_fairly<T>(guard: parking_lot::MutexGuard<'_, T>) {
        parking_lot::MutexGuard::unlock_fair(guard);
    }
}

#[cfg(test)]
mod checked {
    pub(crate) use std::mem::drop as unlock_fairly;
    use std::sync::PoisonError;

    pub(crate) use shuttle::future::block_on;
    pub(crate) use shuttle::sync::{MutexGuard as LockGuard, atomic};
    pub(crate) use shuttle::thread_local;

    pub(crate) type Lock<T> = Mutex<T>;

    #[cfg(feature = "redis")]
    pub(crate) fn is_blocking() -> bool {
        true
    }

    #[derive(Default)]
    pub(crate) struct Mutex<T>(shuttle::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(shuttle::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> LockGuard<'_, T> {
            self.0.lock().unwrap_or_else(PoisonError::into_inner)
        }
    }

    /// The model's threads all run on one real thread.
    pub(crate) mod thread_number {
        pub(crate) use current as if_assigned;

        pub(crate) fn current() -> usize {
            shuttle::current::me().into()
        }
    }
}
