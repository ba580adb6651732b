//! The primitives that order loads and writes. In this crate's unit tests they are the model
//! checker's, so a unit test that uses them has to run inside `model::check`.

#[cfg(test)]
pub(crate) use checked::{Mutex, block_on, lock_backing_off, thread_local};
#[cfg(not(test))]
pub(crate) use real::{Mutex, block_on, lock_backing_off, thread_local};

#[cfg(not(test))]
mod real {
    use std::hint;
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};
    pub(crate) use std::thread_local;

    pub(crate) use parking_lot::Mutex;
    use parking_lot::MutexGuard;

    const TRIES_BEFORE_PARKING: u32 = 3;
    const SPINS_BETWEEN_TRIES: u32 = 512;

    /// Takes a lock that is held briefly but guards many cache lines.
    ///
    /// Threads that take turns at it move all those lines between cores each time. One that stays
    /// away for some microseconds lets the holder do several operations with its lines at hand.
    #[inline(always)]
    pub(crate) fn lock_backing_off<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        #[cold]
        fn back_off<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
            for _ in 0..TRIES_BEFORE_PARKING {
                (0..SPINS_BETWEEN_TRIES).for_each(|_| hint::spin_loop());
                if let Some(guard) = mutex.try_lock() {
                    return guard;
                }
            }
            mutex.lock()
        }
        mutex.try_lock().unwrap_or_else(|| back_off(mutex))
    }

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
}

#[cfg(test)]
mod checked {
    use std::sync::PoisonError;

    pub(crate) use shuttle::future::block_on;
    pub(crate) use shuttle::thread_local;

    #[derive(Default)]
    pub(crate) struct Mutex<T>(shuttle::sync::Mutex<T>);

    pub(crate) fn lock_backing_off<T>(mutex: &Mutex<T>) -> shuttle::sync::MutexGuard<'_, T> {
        mutex.lock()
    }

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(shuttle::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> shuttle::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap_or_else(PoisonError::into_inner)
        }
    }
}
