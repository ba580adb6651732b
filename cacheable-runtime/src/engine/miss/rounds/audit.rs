//! The last round of a call whose hits are audited.
//!
//! It has a query of its own, so that its failure cannot take along the keys that really missed. It
//! holds no ticket, so it stores nothing and nobody waits for it.

use std::{iter, mem};

use super::Miss;
use crate::dependency::Quality;
use crate::engine::audit::{Budget, Hit};
use crate::engine::miss::Need;
use crate::engine::miss::query::Query;
use crate::shard::Failure;
use crate::stats::Counter;
use crate::types::ValueRef;
use crate::wait::Probe;

#[derive(Default)]
pub(super) struct Audits {
    hits: Vec<(usize, Hit)>,
    /// Whether the miss's query is theirs.
    pub is_running: bool,
}

impl Miss<'_> {
    fn find_hit(&self, position: usize) -> Option<Hit> {
        self.request.at(position, |key| Hit::find(key, self.loader.id.0, self.parent.trace()))
    }

    /// Takes out of the missing keys those that have an answer, and so came here by being sampled.
    pub(super) fn set_hits_aside(&mut self) {
        let Some(auditor) = &self.method.core().context.auditor else { return };
        auditor.review();
        for position in mem::take(&mut self.request.missing) {
            let Some(hit) = self.find_hit(position) else {
                self.request.add_missing(position);
                continue;
            };
            self.meter().count(hit.kind);
            if hit.value.is_none() {
                let key = || self.request.at(position, |key| key.describe());
                self.meter().note_absent(&key, &|| self.request.caller.clone());
            }
            self.audits.hits.push((position, hit));
        }
    }

    /// Samples the last answer, which came from Redis.
    pub(super) fn sample_answer(&mut self, position: usize) {
        if !self.is_background
            && self.method.core().samples()
            && let Some(hit) = self.find_hit(position)
        {
            self.answers.pop();
            self.audits.hits.push((position, hit));
        }
    }

    /// Returns whether the body is to run. If not, the hits have become the answers.
    pub(super) fn start_audit(&mut self) -> bool {
        if self.audits.hits.is_empty() {
            return false;
        }
        let mut permit = None;
        if let Some(limits) = &self.request.options.limits {
            if !self.request.caller.as_ref().is_some_and(|caller| limits.is_denied(caller)) {
                permit = limits.try_permit(&Probe::new(self.loader.progress.clone()));
            }
            if permit.is_none() {
                self.skip_audit();
                return false;
            }
        }
        let (core, loader) = (self.method.core(), self.loader.clone());
        let (permit, now) = (permit.map(Box::new), core.meter.clock.now());
        let query = self.query.insert(Query::new(core, loader, permit, self.timeout, now));
        query.audit = Some(Budget::for_new_audit());
        query.start(false);
        self.loading.extend(self.audits.hits.iter().map(|hit| (hit.0, Need::Refresh)));
        self.audits.is_running = true;
        true
    }

    pub(super) fn finish_audit<'v>(
        &mut self,
        mut query: Query<'_>,
        value_at: &dyn Fn(usize) -> Option<ValueRef<'v>>,
    ) {
        let Self { request, loading, parent, .. } = &*self;
        // Otherwise the value may hold what stands in for a nested call's failure.
        let is_sound = query.quality() == Quality::Sound;
        let mut tickets: Vec<_> = iter::repeat_with(|| None).take(loading.len()).collect();
        let parent = parent.trace().filter(|_| is_sound);
        query.succeed(&mut tickets, &request.options, parent, value_at, |nth, value, inner| {
            request.at(loading[nth].0, |key| key.basis(value, inner))
        });
        if !is_sound {
            return self.skip_audit();
        }
        for (nth, (position, hit)) in self.end_audit().into_iter().enumerate() {
            self.request.at(position, |key| hit.check(key, value_at(nth)));
        }
    }

    pub(super) fn fail_audit(&mut self, mut query: Query<'_>, shared: Option<Failure>) {
        query.fail(&mut [], shared);
        self.skip_audit();
    }

    fn skip_audit(&mut self) {
        let hits = self.end_audit();
        self.meter().add(Counter::AuditSkips, hits.len() as u64);
        self.answers.extend(hits.into_iter().map(|(position, hit)| (position, hit.value)));
    }

    fn end_audit(&mut self) -> Vec<(usize, Hit)> {
        self.loading.clear();
        self.parent.is_answered = true;
        mem::take(&mut self.audits).hits
    }
}
