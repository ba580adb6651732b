//! The system's monotonic clock.

pub(super) use source::{coarse_now, precise_now};

#[cfg(all(target_os = "linux", not(any(miri, cacheable_portable))))]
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

#[cfg(not(all(target_os = "linux", not(any(miri, cacheable_portable)))))]
mod source {
    use std::sync::LazyLock;
    use std::time::Instant;

    pub use self::precise_now as coarse_now;
    use crate::time::{Nanos, nanos};

    pub fn precise_now() -> Nanos {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        nanos(START.elapsed())
    }
}
