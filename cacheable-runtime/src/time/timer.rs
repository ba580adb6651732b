//! The thread that rings the system clock's alarms, while any are set.
//!
//! `futures-timer` and `async-io` keep their thread for good, have none in a forked child, and
//! cannot follow a `ManualClock`.

use std::sync::{Condvar, OnceLock, PoisonError};
use std::time::Duration;
use std::{process, thread};

use super::alarms::{Alarms, Queue};
use super::system::precise_now;
use super::{Nanos, SECOND};

/// How long the thread outlasts its alarms, so that a run of short waits needs only one.
const LINGER: Nanos = SECOND / 2;

pub(super) struct Timer {
    process: u32,
    pub alarms: Alarms,
    look_sooner: Condvar,
    /// A forked child has this timer's state but not its thread, and so makes its own.
    of_child: OnceLock<Box<Timer>>,
}

/// This process's timer.
pub(super) fn current() -> &'static Timer {
    static FIRST: OnceLock<Box<Timer>> = OnceLock::new();
    let (process, mut slot) = (process::id(), &FIRST);
    loop {
        let timer = slot.get_or_init(|| {
            let (alarms, look_sooner, of_child) = Default::default();
            Box::new(Timer { process, alarms, look_sooner, of_child })
        });
        if timer.process == process {
            return timer;
        }
        slot = &timer.of_child;
    }
}

impl Timer {
    pub fn ring_by(&'static self, queue: &mut Queue, deadline: Nanos) {
        match queue.next_look {
            Some(look) if look <= deadline => {}
            Some(_) => self.look_sooner.notify_one(),
            None => {
                let thread = thread::Builder::new().name("cacheable-timer".into());
                // If no thread can be had, this alarm is late and the next one tries again.
                queue.next_look = thread.spawn(|| self.ring_until_idle()).ok().map(|_| 0);
            }
        }
    }

    fn ring_until_idle(&self) {
        let mut was_idle = false;
        loop {
            self.alarms.ring(precise_now());
            let (mut queue, now) = (self.alarms.lock(), precise_now());
            let earliest = queue.earliest();
            if earliest.is_none() && was_idle {
                queue.next_look = None;
                return;
            }
            let look = earliest.unwrap_or(Nanos::MAX).min(now + LINGER);
            queue.next_look = Some(look);
            let pause = Duration::from_nanos(look.saturating_sub(now));
            let woken = self.look_sooner.wait_timeout(queue, pause);
            let pause = woken.unwrap_or_else(PoisonError::into_inner).1;
            was_idle = earliest.is_none() && pause.timed_out();
        }
    }
}
