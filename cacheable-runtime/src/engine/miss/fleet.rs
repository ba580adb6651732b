//! How long one call goes on waiting for other nodes' loads.

use crate::engine::Options;
use crate::time::{Clock, MILLISECOND, Nanos};

const FIRST_PAUSE: Nanos = MILLISECOND;
const LONGEST_PAUSE: Nanos = 50 * MILLISECOND;

#[derive(Default)]
pub(super) struct Patience {
    deadline: Option<Nanos>,
    pause: Nanos,
}

impl Patience {
    pub fn lasts(&mut self, options: &Options, clock: &Clock) -> bool {
        let deadline = *self.deadline.get_or_insert(clock.after(options.longest_wait()));
        options.lock && clock.precise_now() < deadline
    }

    /// Other nodes go by real time, whatever this one's clock.
    pub async fn pause(&mut self) {
        self.pause = (self.pause + self.pause / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        let clock = Clock::default();
        clock.sleep_until(clock.after(self.pause)).await;
    }
}
