//! The step between leading a flight and running the body: asking Redis, and through it the fleet.

use std::future::pending;

use super::{Call, Purpose};
use crate::flight::Ticket;
use crate::method::{Core, Method, Options};
use crate::tier::Fetched;
use crate::time::{Clock, NEVER, Nanos, SECOND};
use crate::types::{AnyValue, Key};

const FIRST_PAUSE: Nanos = SECOND / 1000;
const LONGEST_PAUSE: Nanos = SECOND / 20;

pub(super) enum Next<'a> {
    /// Nothing: Redis had the value, and the flight has landed.
    Answer(AnyValue),
    Load(Ticket<'a>),
    /// Pause and ask again, as another node is loading.
    Wait(Ticket<'a>),
}

/// How long one call goes on waiting for other nodes' loads.
#[derive(Default)]
pub(super) struct Patience {
    deadline: Option<Nanos>,
    pause: Nanos,
}

impl Patience {
    pub fn decide<'a>(
        &mut self,
        mut ticket: Ticket<'a>,
        fetched: Fetched,
        options: &Options,
        core: &Core,
    ) -> Next<'a> {
        match fetched {
            Fetched::Found(found) => return Next::Answer(ticket.land_copy(found, options)),
            Fetched::Leased(lease) => ticket.fill_through(lease),
            Fetched::Held => ticket.store_nothing(),
            Fetched::Skipped => {}
            Fetched::Busy => {
                let clock = &core.context.clock;
                let deadline = *self.deadline.get_or_insert(clock.after(options.load.lock_timeout));
                // A flight's second loader has done its waiting, maybe for this very lease.
                if options.load.lock && clock.precise_now() < deadline && ticket.is_first_loader() {
                    return Next::Wait(ticket);
                }
            }
        }
        Next::Load(ticket)
    }

    /// Other nodes go by real time, whatever this one's clock.
    pub async fn pause(&mut self) {
        self.pause = (self.pause + self.pause / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        let clock = Clock::default();
        clock.before(clock.after(self.pause), pending::<()>()).await;
    }
}

impl<B: Key, K: Key> Method<B, K> {
    /// The value from Redis, or else the ticket to load it with.
    pub(super) async fn ask_fleet<'a>(
        &self,
        mut ticket: Ticket<'a>,
        key: String,
        options: &Options,
        call: &Call<'_>,
    ) -> Result<AnyValue, Ticket<'a>> {
        let Some(tier) = &self.tier else { return Err(ticket) };
        let refresh = if call.purpose == Purpose::Refresh { options.refresh } else { NEVER };
        let (keys, mut patience) = ([Some(key)], Patience::default());
        loop {
            let fetched = tier.clone().fetch(&keys, refresh, &self.core).await.remove(0);
            ticket = match patience.decide(ticket, fetched, options, &self.core) {
                Next::Answer(value) => return Ok(value),
                Next::Load(ticket) => return Err(ticket),
                Next::Wait(ticket) => ticket,
            };
            patience.pause().await;
        }
    }
}
