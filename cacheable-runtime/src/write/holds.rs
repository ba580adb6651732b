//! Keys that must not be stored for now, because a write to them is under way or in doubt.
//!
//! Keys go by their hash here. Holding one too many costs a load, never a wrong answer.

use std::collections::HashMap;
use std::sync::Arc;

use crate::time::{Nanos, SECOND};

/// With more keys than this in doubt, all are.
const MOST_IN_DOUBT: usize = 65_536;

pub(crate) struct Holds<K> {
    /// The targets of the steps under way, where `None` is every key.
    steps: Vec<Option<u64>>,
    in_doubt: HashMap<u64, (Arc<K>, Nanos)>,
    all_in_doubt_until: Nanos,
    unknown_key_in_doubt_until: Nanos,
    next_tidy: Nanos,
}

impl<K> Default for Holds<K> {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            in_doubt: HashMap::new(),
            all_in_doubt_until: 0,
            unknown_key_in_doubt_until: 0,
            next_tidy: 0,
        }
    }
}

impl<K> Holds<K> {
    #[inline]
    pub fn cover(&self, hash: u64, now: Nanos) -> bool {
        now < self.all_in_doubt_until
            || self.is_in_step(hash)
            || (!self.in_doubt.is_empty()
                && self.in_doubt.get(&hash).is_some_and(|&(_, until)| now < until))
    }

    #[inline]
    pub fn is_in_step(&self, hash: u64) -> bool {
        self.steps.iter().any(|step| step.is_none_or(|held| held == hash))
    }

    #[inline]
    pub fn is_clearing(&self) -> bool {
        self.steps.contains(&None)
    }

    pub(super) fn begin_step(&mut self, target: Option<u64>) {
        self.steps.push(target);
    }

    pub(super) fn end_step(&mut self, target: Option<u64>) {
        if let Some(step) = self.steps.iter().position(|step| *step == target) {
            self.steps.swap_remove(step);
        }
    }

    /// Returns the keys whose doubt has passed, to be dropped outside the lock.
    pub(super) fn doubt_key(
        &mut self,
        hash: u64,
        key: &Arc<K>,
        until: Nanos,
        now: Nanos,
    ) -> Vec<Arc<K>> {
        let mut passed = Vec::new();
        if now >= self.next_tidy {
            self.next_tidy = now + SECOND;
            passed.extend(
                self.in_doubt.extract_if(|_, (_, until)| *until <= now).map(|(_, (key, _))| key),
            );
        }
        if self.in_doubt.len() < MOST_IN_DOUBT {
            let hold = self.in_doubt.entry(hash).or_insert_with(|| (Arc::clone(key), until));
            hold.1 = hold.1.max(until);
        } else {
            self.doubt_all(until);
        }
        passed
    }

    pub(super) fn doubt_all(&mut self, until: Nanos) {
        self.all_in_doubt_until = self.all_in_doubt_until.max(until);
    }

    pub(super) fn doubt_unknown_key(&mut self, until: Nanos) {
        self.unknown_key_in_doubt_until = self.unknown_key_in_doubt_until.max(until);
    }

    /// The keys in doubt with their hashes, or `None` if they are not all known.
    pub fn keys_in_doubt(&self, now: Nanos) -> Option<impl Iterator<Item = (u64, &K)>> {
        let keys = self.in_doubt.iter().filter(move |(_, (_, until))| now < *until);
        (now >= self.all_in_doubt_until.max(self.unknown_key_in_doubt_until))
            .then(|| keys.map(|(hash, (key, _))| (*hash, &**key)))
    }
}
