//! The part of a round that asks Redis.

use std::ops::RangeInclusive;

use super::{Miss, Wanted};
use crate::engine::miss::Need;
use crate::engine::miss::ticket::AfterFetch;
use crate::tier::Terms;
use crate::time::{Clock, MILLISECOND, NEVER, Nanos};

/// Between two looks at Redis for a key that another node is loading.
const PAUSES: RangeInclusive<Nanos> = MILLISECOND..=50 * MILLISECOND;

impl<'a> Miss<'a> {
    /// Asks Redis for all the keys that this round leads, and keeps leading those that it must load.
    pub(super) async fn ask_redis(&mut self) {
        if !self.method.core().has_tier {
            return;
        }
        let (missing, due) =
            self.take_round().partition::<Vec<_>, _>(|((_, need), _)| *need == Need::Value);
        for (keys, refresh) in [(missing, NEVER), (due, self.request.options.refresh)] {
            let ask = |((position, _), ticket): &(Wanted, Option<_>)| {
                ticket.as_ref().and_then(|_| self.request.at(*position, |key| key.asked()))
            };
            let asked: Vec<_> = keys.iter().map(ask).collect();
            let fetch = self
                .method
                .fetch(&asked, Terms { refresh, patience: self.request.options.longest_wait() })
                .filter(|_| asked.iter().any(Option::is_some));
            let mut answers = match fetch {
                Some(fetch) => fetch.await.into_iter(),
                None => Vec::new().into_iter(),
            };
            for (wanted, ticket) in keys {
                match (ticket, answers.next()) {
                    (Some(ticket), Some(fetched)) => {
                        let next =
                            ticket.apply(fetched, &self.request.options, self.parent.trace());
                        self.after_fetch(wanted, next);
                    }
                    (ticket, _) => self.lead(wanted, ticket),
                }
            }
        }
    }

    fn after_fetch(&mut self, wanted @ (position, need): Wanted, next: AfterFetch<'a>) {
        match next {
            AfterFetch::Answer(value) if need == Need::Refresh => {
                self.answers.push((position, value))
            }
            AfterFetch::Answer(value) => {
                self.answer(position, value, None);
                self.sample_answer(position);
            }
            // A caller has the old value to answer with.
            AfterFetch::Busy(_) if need == Need::Refresh && !self.is_background => {
                self.skip(position)
            }
            // The lease may be the first leader's, for whom a later one has waited enough.
            AfterFetch::Busy(ticket) if self.may_wait() && ticket.is_first_leader() => {
                self.elsewhere.push((wanted, ticket));
            }
            AfterFetch::Busy(ticket) | AfterFetch::Load(ticket) => self.lead(wanted, Some(ticket)),
        }
    }

    /// Other nodes go by real time, whatever this one's clock.
    pub(super) async fn pause(&mut self) {
        self.last_pause = (self.last_pause * 3 / 2).clamp(*PAUSES.start(), *PAUSES.end());
        let clock = Clock::default();
        clock.sleep_until(clock.after(self.last_pause)).await;
    }
}
