//! A miss as the body that it is nested in sees it.

use std::sync::Arc;

use crate::dependency::{Basis, Quality, Trace, scope};
use crate::engine::miss::Request;
use crate::shard::LoaderId;

/// How many of a batch's keys are shown to those who would wait for the enclosing load.
const KEYS_SHOWN: usize = 64;

/// Unless the miss ends with an answer for every key, the body's value is not stored: it may hold
/// whatever stands in for a failure, a refusal or a cancelled call.
pub(super) struct Parent {
    trace: Option<Arc<Trace>>,
    loader: LoaderId,
    pub is_answered: bool,
}

impl Parent {
    pub fn new(request: &Request<'_>, loader: LoaderId, is_background: bool) -> Self {
        let trace = if is_background { None } else { scope::trace() };
        if let Some(trace) = &trace {
            let mut expected = Basis::default();
            for &position in request.missing.iter().take(KEYS_SHOWN) {
                request.at(position, |key| expected.build_on(&key.expected_basis()));
            }
            trace.begin_call(loader.0, expected);
        }
        Self { trace, loader, is_answered: false }
    }

    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_deref()
    }

    pub fn spoil(&self, quality: Quality) {
        self.trace().inspect(|trace| trace.spoil(quality));
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        if !self.is_answered {
            self.spoil(Quality::Unsure);
        }
        self.trace().inspect(|trace| trace.end_call(self.loader.0));
    }
}
