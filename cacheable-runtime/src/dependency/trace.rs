//! The cached calls that one run of a body has made.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Basis, Quality};

/// By their loads, for callers that are about to wait for one of those.
static RUNNING: Mutex<BTreeMap<NonZeroU64, Weak<Trace>>> = Mutex::new(BTreeMap::new());

/// How many nested loads such a caller looks into.
const LOADS_EXAMINED: usize = 32;

pub(crate) struct Trace {
    load: NonZeroU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    basis: Basis,
    /// The nested calls that have missed and not yet ended, with what they are expected to read.
    pending: BTreeMap<NonZeroU64, Basis>,
}

impl Trace {
    pub(super) fn new(load: NonZeroU64) -> Arc<Self> {
        let trace = Arc::new(Self { load, state: Mutex::default() });
        RUNNING.lock().insert(load, Arc::downgrade(&trace));
        trace
    }

    pub fn build_on(&self, inner: &Basis) {
        self.state.lock().basis.build_on(inner);
    }

    pub fn note_scoped_call(&self) {
        self.state.lock().basis.has_scoped_call = true;
    }

    pub fn spoil(&self, quality: Quality) {
        self.build_on(&Basis::of_quality(quality));
    }

    pub fn begin_call(&self, load: NonZeroU64, expected: Basis) {
        self.state.lock().pending.insert(load, expected);
    }

    pub fn end_call(&self, load: NonZeroU64) {
        let _expected = self.state.lock().pending.remove(&load);
    }

    /// A value that was built on one tenant's calls is not for others, so it needs a key that tells
    /// them apart.
    pub fn quality(&self, is_unscoped: bool) -> Quality {
        let basis = &self.state.lock().basis;
        if is_unscoped && basis.has_scoped_call { Quality::Private } else { basis.quality }
    }

    /// What each of the load's `entries` depends on.
    pub fn finish(&self, entries: usize) -> Box<Basis> {
        let mut basis = Box::new(std::mem::take(&mut self.state.lock().basis));
        basis.simplify(entries);
        basis
    }

    /// That of a running load, if its body has made a cached call.
    pub fn of(load: NonZeroU64) -> Option<Arc<Self>> {
        RUNNING.lock().get(&load)?.upgrade()
    }

    /// Whether a write has reached what the load has read so far, or is reading. It only saves a
    /// caller the wait for a value that it would then have to turn down, so it need not be exact.
    pub fn is_overtaken(&self) -> bool {
        let (mut read, mut nested) = (Basis::default(), Vec::new());
        self.gather(&mut read, &mut nested);
        for _ in 0..LOADS_EXAMINED {
            let Some(trace) = nested.pop() else { break };
            trace.gather(&mut read, &mut nested);
        }
        read.is_overtaken()
    }

    fn gather(&self, read: &mut Basis, nested: &mut Vec<Arc<Self>>) {
        let state = self.state.lock();
        read.build_on(&state.basis);
        for (&load, expected) in state.pending.iter().take(LOADS_EXAMINED) {
            match Self::of(load) {
                Some(trace) => nested.push(trace),
                None => read.build_on(expected),
            }
        }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        RUNNING.lock().remove(&self.load);
    }
}
