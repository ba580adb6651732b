//! The miss of many keys, which shares entries and flights with a method of one key.
//!
//! A batch goes in rounds. It claims what it can and loads that in one call; only then, owning
//! nothing, does it wait for the keys that others are loading. So crossing batches cannot deadlock.
//! A second round happens only when one of those others gives up. Other nodes count as others.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::mem;
use std::ops::ControlFlow;
use std::pin::pin;

use super::fleet::{Next, Patience};
use super::{
    Call, ErrorSharing, Failed, Loaded, LoaderId, Purpose, check_caller, origin, to_answer,
};
use crate::flight::{Claim, Follower, Ticket, Waited};
use crate::handle::{Handle, Scope};
use crate::method::{LoadOptions, Lookup, Options};
use crate::monitor::Counter;
use crate::store::Standing;
use crate::types::{Answer, Key, Value};

/// One call of a batch method.
pub struct Batch<'a, K: Key, V: Value, S> {
    scope: &'a dyn Scope<K, V>,
    options: LoadOptions,
    caller: Option<String>,
    loader: LoaderId,
    bypasses: bool,
    found: HashMap<K::Stored, V::Item, S>,
    unclaimed: Vec<K::Stored>,
    following: Vec<(K::Stored, Follower<'a, V>)>,
    /// The keys of this round, beside their tickets.
    leading: (Vec<K::Stored>, Vec<Ticket<'a, V>>),
    /// The keys of this round that have no ticket.
    alone: Vec<K::Stored>,
    /// The keys that other nodes are loading.
    elsewhere: Vec<K::Stored>,
    patience: Patience,
}

impl<'a, K, V, S> Batch<'a, K, V, S>
where
    K: Key<Stored: Hash + Eq + Clone>,
    V: Value,
    S: BuildHasher + Default,
{
    fn new(handle: &'a Handle<K, V>) -> Self {
        Self {
            scope: &*handle.0,
            options: handle.0.options().load.clone(),
            caller: None,
            loader: LoaderId::new(),
            bypasses: false,
            found: HashMap::default(),
            unclaimed: Vec::new(),
            following: Vec::new(),
            leading: (Vec::new(), Vec::new()),
            alone: Vec::new(),
            elsewhere: Vec::new(),
            patience: Patience::default(),
        }
    }

    /// A batch that hands all its keys to the body, and the body's answer to the caller.
    pub fn bypassing(handle: &'a Handle<K, V>, keys: &[K::Stored]) -> Self {
        Self { bypasses: true, alone: keys.to_vec(), ..Self::new(handle) }
    }

    /// Answers what it can from the store. Of the batch's own `options`, only the limits count.
    pub fn look_up(
        handle: &'a Handle<K, V>,
        keys: &[K::Stored],
        is_valid: bool,
        options: Options<V>,
        caller: impl Fn() -> Option<String>,
    ) -> Self {
        let (mut batch, scope) = (Self::new(handle), &*handle.0);
        if scope.core().context.disabled {
            return Self::bypassing(handle, keys);
        }
        if !is_valid {
            for key in keys {
                scope.core().count(Counter::ValidateRejections);
                scope.note_absent(K::view(key), &caller);
            }
            return batch;
        }
        batch.found.reserve(keys.len());
        let mut seen = HashSet::new();
        for key in keys {
            let value = match scope.lookup(K::view(key), &caller) {
                Lookup::Answered(value) => Some(value),
                Lookup::Missed { .. } => due_value(scope, key),
            };
            match value.map(V::into_item) {
                Some(Some(item)) => drop(batch.found.insert(key.clone(), item)),
                None if seen.insert(key) => batch.unclaimed.push(key.clone()),
                _ => {}
            }
        }
        if !batch.unclaimed.is_empty() {
            scope.core().add(Counter::Misses, batch.unclaimed.len() as u64);
            (batch.options.limits, batch.options.timeout) =
                (options.load.limits, options.load.timeout);
            batch.caller = caller();
        }
        batch
    }

    /// The keys for the body to load next, or else the answer.
    pub async fn next<R>(
        &mut self,
        errors: ErrorSharing<R::Error>,
    ) -> ControlFlow<Loaded<R>, Vec<K::Stored>>
    where
        R: Answer<Value = HashMap<K::Stored, V::Item, S>>,
    {
        let core = self.scope.core();
        let options = self.options.clone();
        let call = &self.call(&options);
        if !self.unclaimed.is_empty()
            && let Err(why) = check_caller(core, options.limits.as_ref(), self.caller.as_deref())
            && !self.use_stale_values()
        {
            core.note_miss();
            return ControlFlow::Break(Err(why));
        }
        loop {
            self.claim(call);
            self.ask_fleet().await;
            let keys = [&self.leading.0[..], &self.alone].concat();
            if !keys.is_empty() || self.bypasses {
                return ControlFlow::Continue(keys);
            }
            if !self.elsewhere.is_empty() {
                self.patience.pause().await;
                self.unclaimed.append(&mut self.elsewhere);
                continue;
            }
            let Some((key, follower)) = self.following.pop() else {
                return ControlFlow::Break(to_answer(Ok(mem::take(&mut self.found))));
            };
            match follower.wait(call).await {
                Waited::Value(value) => self.keep(key, value),
                Waited::Failed(failure) => match errors.hear(&failure, call, core) {
                    Some(failed) => return ControlFlow::Break(to_answer(Err(failed))),
                    None => self.unclaimed.push(key),
                },
                Waited::Lead(ticket) => self.lead(key, ticket),
                Waited::Retry => self.unclaimed.push(key),
            }
            if self.leading.0.is_empty() && self.unclaimed.is_empty() {
                continue;
            }
            // A loader that gave up one key has likely given up more, and one round can take them all.
            for (key, follower) in mem::take(&mut self.following) {
                match follower.without_waiting(call) {
                    Ok(Some(ticket)) => self.lead(key, ticket),
                    Ok(None) => self.unclaimed.push(key),
                    Err(follower) => self.following.push((key, follower)),
                }
            }
        }
    }

    /// Runs the body on the keys from `next`. Returns the answer if that ends the batch.
    pub async fn load<R>(
        &mut self,
        errors: ErrorSharing<R::Error>,
        body: impl Future<Output = R>,
    ) -> Option<Loaded<R>>
    where
        R: Answer<Value = HashMap<K::Stored, V::Item, S>>,
    {
        if self.bypasses {
            return Some(Ok(body.await));
        }
        let options = self.options.clone();
        let (scope, call) = (self.scope, self.call(&options));
        let ((keys, tickets), alone) = (mem::take(&mut self.leading), mem::take(&mut self.alone));
        let mut rows = match origin::query(scope.core(), &call, &tickets, pin!(Some(body))).await {
            Ok(rows) => rows,
            Err(failed) => return self.fail(keys, tickets, alone.is_empty(), failed, &errors),
        };
        let mut row_of = |key| rows.remove(key).map_or_else(V::null, V::from_item);
        let values: Vec<V> = keys.iter().map(&mut row_of).collect();
        let unshared: Vec<V> = alone.iter().map(row_of).collect();
        // A row that nobody asked for may be a key's row under another spelling, so in that case
        // a key without a row is not known to be absent.
        let nulls_are_true = rows.is_empty();
        for ((key, ticket), value) in keys.into_iter().zip(tickets).zip(values) {
            if nulls_are_true || value.item().is_some() {
                ticket.land(&value, scope.options());
            }
            self.keep(key, value);
        }
        for (key, value) in alone.into_iter().zip(unshared) {
            self.keep(key, value);
        }
        self.found.extend(rows);
        None
    }

    /// Answers a denied caller's missing keys with stale values, if each has one.
    #[cold]
    fn use_stale_values(&mut self) -> bool {
        for key in mem::take(&mut self.unclaimed) {
            let Some((stale, _)) = self.scope.inspect(K::view(&key)) else { return false };
            self.scope.core().count(Counter::StaleHits);
            self.keep(key, stale);
        }
        true
    }

    /// A failed round fails the batch, unless each of its keys has a stale value.
    fn fail<R: Answer>(
        &mut self,
        keys: Vec<K::Stored>,
        tickets: Vec<Ticket<'a, V>>,
        mut all_stale: bool,
        failed: Failed<R::Error>,
        errors: &ErrorSharing<R::Error>,
    ) -> Option<Loaded<R>> {
        let failure = errors.tell(&failed);
        let count = keys.len() as u64;
        for (key, ticket) in keys.into_iter().zip(tickets) {
            match ticket.fail(failure.clone()) {
                Some(stale) => self.keep(key, stale),
                None => all_stale = false,
            }
        }
        if all_stale {
            self.scope.core().add(Counter::StaleHits, count);
        }
        (!all_stale).then(|| to_answer(Err(failed)))
    }

    fn call<'o>(&self, options: &'o LoadOptions) -> Call<'o> {
        let purpose = match self.scope.options().never_expires() {
            true => Purpose::AnswerAfresh,
            false => Purpose::Answer,
        };
        Call { options, loader: self.loader, purpose }
    }

    fn claim(&mut self, call: &Call<'_>) {
        for key in mem::take(&mut self.unclaimed) {
            match self.scope.claim(K::view(&key), call) {
                Claim::Ready(value) => self.keep(key, value),
                Claim::Lead(ticket) => self.lead(key, ticket),
                Claim::Follow(follower) => self.following.push((key, follower)),
                Claim::Alone => self.alone.push(key),
            }
        }
    }

    /// Asks Redis for all the keys that this round leads, and keeps leading those that it must load.
    async fn ask_fleet(&mut self) {
        let scope = self.scope;
        let Some(fetch) = scope.fetch(&self.leading.0) else { return };
        let answers = fetch.await;
        let (keys, tickets) = mem::take(&mut self.leading);
        for ((key, ticket), fetched) in keys.into_iter().zip(tickets).zip(answers) {
            match self.patience.decide(ticket, fetched, scope.options(), scope.core()) {
                Next::Answer(value) => self.keep(key, value),
                Next::Load(ticket) => self.lead(key, ticket),
                Next::Wait(_given_up) => self.elsewhere.push(key),
            }
        }
    }

    fn lead(&mut self, key: K::Stored, ticket: Ticket<'a, V>) {
        self.leading.0.push(key);
        self.leading.1.push(ticket);
    }

    fn keep(&mut self, key: K::Stored, value: V) {
        if let Some(item) = value.into_item() {
            self.found.insert(key, item);
            return self.scope.core().note_miss();
        }
        self.scope.core().count(Counter::NullMisses);
        self.scope.note_absent(K::view(&key), &|| self.caller.clone());
    }
}

/// A batch cannot run the single method's body to refresh a value. It uses the value until it
/// expires; one that never would is loaded with the missing keys instead.
#[cold]
fn due_value<K: Key, V: Value>(scope: &dyn Scope<K, V>, key: &K::Stored) -> Option<V> {
    if !scope.options().refreshes() || scope.options().never_expires() {
        return None;
    }
    let (value, _) =
        scope.inspect(K::view(key)).filter(|(_, standing)| *standing == Standing::Due)?;
    scope.core().count(Counter::Hits);
    Some(value)
}
