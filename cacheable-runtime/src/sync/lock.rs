//! A lock for critical sections of some tens of nanoseconds.
//!
//! A miss takes its shard's lock twice. A lock that can park has to find out at each release whether
//! anyone is parked, with a second atomic exchange that also waits for all the holder's writes.

use std::time::Duration;
use std::{hint, thread};

use spin::mutex::SpinMutex;
pub(crate) use spin::mutex::SpinMutexGuard as LockGuard;

const SPINS: u32 = 64;
/// After spinning, the holder has probably been descheduled.
const YIELDS: u32 = 16;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

pub(crate) struct Lock<T>(SpinMutex<T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline(always)]
    pub fn lock(&self) -> LockGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.contend())
    }

    #[cold]
    #[inline(never)]
    fn contend(&self) -> LockGuard<'_, T> {
        let mut tries = 0;
        loop {
            back_off(tries);
            tries = tries.saturating_add(1);
            if !self.0.is_locked()
                && let Some(guard) = self.0.try_lock()
            {
                return guard;
            }
        }
    }
}

fn back_off(tries: u32) {
    match tries.checked_sub(SPINS + YIELDS) {
        None if tries < SPINS => hint::spin_loop(),
        None => thread::yield_now(),
        // Sleeping lets a holder of lower priority run, which yielding would not.
        Some(sleeps) => thread::sleep(LONGEST_SLEEP.min(Duration::from_micros(20) * sleeps.max(1))),
    }
}
