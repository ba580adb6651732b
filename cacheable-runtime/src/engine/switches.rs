//! Clearing methods and switching them off by name, which may come before their first call.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::write::{PatternWrite, Targets, as_one_step, at_once};
use super::{AnyMethod, Context};
use crate::pattern::Patterns;
use crate::shard::step::Certainty;
use crate::tier::Receipt;

/// The names that are off.
#[derive(Default)]
pub(crate) struct Switches(Mutex<HashSet<String>>);

impl Switches {
    pub fn is_off(&self, name: &str) -> bool {
        self.0.lock().contains(name)
    }

    /// Lists a new method, which no call can have found yet.
    pub(super) fn add(&self, method: Arc<dyn AnyMethod>) {
        let (names, core) = (self.0.lock(), method.core());
        core.is_off.fetch_or(names.contains(&core.meter.name), Relaxed);
        core.context.sweeper.add(Arc::downgrade(&method), core.context.clock.now());
    }
}

impl Context {
    pub fn methods_named(&self, name: &str) -> Vec<Arc<dyn AnyMethod>> {
        let mut methods = self.sweeper.methods();
        methods.retain(|method| method.core().meter.name == name);
        methods
    }

    pub fn clear_named(&self, name: &str) -> Receipt {
        as_one_step(self.clearing(name), Certainty::Finished)
    }

    /// It does not wait for a transaction, as hits would go on meanwhile.
    pub fn switch_off(&self, name: &str) -> Receipt {
        self.set_switch(name, true);
        at_once(self.clearing(name), Certainty::Finished)
    }

    pub fn switch_on(&self, name: &str) -> Receipt {
        if !self.switches.is_off(name) {
            return Receipt::default();
        }
        // Other nodes may have filled Redis with what this one was switched off to avoid.
        let receipt = at_once(self.clearing(name), Certainty::Finished);
        self.set_switch(name, false);
        receipt
    }

    /// A load reads the flag under its shard's lock, so it either sees it or is cleared after it.
    fn set_switch(&self, name: &str, is_off: bool) {
        let mut names = self.switches.0.lock();
        match is_off {
            true => names.insert(name.into()),
            false => names.remove(name),
        };
        for method in self.methods_named(name) {
            method.core().is_off.store(self.disabled || is_off, Relaxed);
        }
    }

    #[cfg_attr(not(feature = "redis"), expect(unused_mut))]
    fn clearing(&self, name: &str) -> Targets {
        let mut targets: Targets =
            self.methods_named(name).into_iter().map(|method| method.clearing(0)).collect();
        let mut unused = Patterns::new();
        // Other nodes may have used it, and stored in Redis what they built on it.
        #[cfg(feature = "redis")]
        if targets.is_empty() && self.has_other_nodes() {
            unused.push(crate::pattern::Calls::named(name).all(None));
        }
        targets.push(Box::new(PatternWrite::new(self, unused)));
        targets
    }
}
