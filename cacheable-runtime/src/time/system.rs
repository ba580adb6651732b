//! The system's clock, and the thread that rings its alarms while any are set.

use std::thread;
use std::time::Duration;

use once_cell::sync::Lazy;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::alarms::Alarms;
use super::{Nanos, SECOND};

pub(super) static ALARMS: Lazy<Alarms> = Lazy::new(Alarms::default);
/// When the thread next looks at the alarms, if it is running.
static NEXT_LOOK: Mutex<Option<Nanos>> = Mutex::new(None);
static LOOK_SOONER: Condvar = Condvar::new();

pub(super) fn ring_by(deadline: Nanos) {
    let mut next_look = NEXT_LOOK.lock();
    match *next_look {
        Some(look) if look <= deadline => {}
        Some(_) => drop(LOOK_SOONER.notify_one()),
        None => {
            let thread = thread::Builder::new().name("cacheable-timer".into());
            // If no thread can be had, this alarm is late and the next one tries again.
            *next_look = thread.spawn(ring_until_idle).ok().map(|_| 0);
        }
    }
}

fn ring_until_idle() {
    let mut next_look = NEXT_LOOK.lock();
    loop {
        MutexGuard::unlocked(&mut next_look, || ALARMS.ring(precise_now()));
        let now = precise_now();
        *next_look = ALARMS.earliest().map(|earliest| earliest.min(now + SECOND));
        let Some(look) = *next_look else { return };
        LOOK_SOONER.wait_for(&mut next_look, Duration::from_nanos(look.saturating_sub(now)));
    }
}

pub(super) use source::{coarse_now, precise_now};

#[cfg(all(target_os = "linux", not(miri)))]
mod source {
    use rustix::time::{ClockId, clock_gettime};

    use crate::time::{Nanos, SECOND};

    #[inline(always)]
    fn read(clock: ClockId) -> Nanos {
        let time = clock_gettime(clock);
        time.tv_sec as Nanos * SECOND + time.tv_nsec as Nanos
    }

    #[inline(always)]
    pub fn coarse_now() -> Nanos {
        read(ClockId::MonotonicCoarse)
    }

    pub fn precise_now() -> Nanos {
        read(ClockId::Monotonic)
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod source {
    use std::time::Instant;

    use once_cell::sync::Lazy;

    pub use self::precise_now as coarse_now;
    use crate::time::{Nanos, nanos};

    pub fn precise_now() -> Nanos {
        static START: Lazy<Instant> = Lazy::new(Instant::now);
        nanos(START.elapsed())
    }
}
