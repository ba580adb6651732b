//! The part of a round that asks Redis.

use std::ops::RangeInclusive;

use super::{Miss, Wanted};
use crate::engine::miss::Need;
use crate::engine::miss::ticket::{AfterFetch, Lineage};
use crate::tier::Fetched;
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
            let text = |((position, _), ticket): &(Wanted, Option<_>)| {
                ticket.as_ref().and_then(|_| self.request.at(*position, |key| key.text()))
            };
            let texts: Vec<_> = keys.iter().map(text).collect();
            let fetch =
                self.method.fetch(&texts, refresh).filter(|_| texts.iter().any(Option::is_some));
            let mut answers = match fetch {
                Some(fetch) => fetch.await.into_iter(),
                None => Vec::new().into_iter(),
            };
            for (wanted, ticket) in keys {
                match (ticket, answers.next()) {
                    (Some(ticket), Some(fetched)) => {
                        let basis = match &fetched {
                            Fetched::Found(entry) => self
                                .request
                                .at(wanted.0, |key| key.basis(entry.value.as_deref(), None)),
                            _ => None,
                        };
                        let lineage =
                            Lineage { basis: basis.as_ref(), parent: self.parent.trace() };
                        let next = ticket.apply(fetched, &self.request.options, lineage);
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
            AfterFetch::Answer(value) => self.answer(position, value, None),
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
