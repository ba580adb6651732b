//! The callers whose loads are refused, each until some time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::RwLock;

use crate::time::Nanos;

const MAX_CALLERS: usize = 100_000;

#[derive(Default)]
pub(super) struct DenyList(RwLock<Callers>);

#[derive(Default)]
struct Callers {
    until: HashMap<Arc<str>, Nanos>,
    by_end: BTreeSet<(Nanos, Arc<str>)>,
}

impl DenyList {
    pub fn contains(&self, caller: &str, now: Nanos) -> bool {
        self.0.read().until.get(caller).is_some_and(|&until| now < until)
    }

    pub fn set(&self, caller: String, until: Nanos, now: Nanos) {
        let caller = Arc::<str>::from(caller);
        let callers = &mut *self.0.write();
        if let Some(earlier) = callers.until.insert(caller.clone(), until) {
            callers.by_end.remove(&(earlier, caller.clone()));
        }
        callers.by_end.insert((until, caller));
        while let Some((end, caller)) = callers.by_end.first()
            && (*end <= now || callers.until.len() > MAX_CALLERS)
        {
            callers.until.remove(caller);
            callers.by_end.pop_first();
        }
    }
}
