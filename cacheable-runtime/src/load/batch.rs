//! The miss of many keys, which shares entries and flights with a method of one key.
//!
//! A batch goes in rounds. It claims what it can and loads that in one call; only then, owning
//! nothing, does it wait for the keys that others are loading. So crossing batches cannot deadlock.
//! A second round happens only when one of those others gives up. Other nodes count as others.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::mem;
use std::ops::ControlFlow;

use super::fleet::{Next, Patience};
use super::origin::{self, Query};
use super::{Call, ErrorSharing, Loaded, LoaderId, Purpose, check_caller};
use crate::flight::{Claim, Failure, Follower, Ticket, Waited};
use crate::handle::{Handle, Scope};
use crate::lockfree::Item;
use crate::method::{Found, LoadOptions, Options};
use crate::monitor::{Counter, Ending};
use crate::store::Standing;
use crate::types::{Answer, Key, Value, erase_ref, restore};

const KEYS_PER_CLOCK_READ: usize = 16;

/// One call of a batch method.
pub struct Batch<'a, K: Key, V: Value, S> {
    handle: &'a Handle<K, V>,
    scope: &'a dyn Scope<K>,
    options: LoadOptions,
    caller: Option<String>,
    loader: LoaderId,
    bypasses: bool,
    found: HashMap<K::Stored, V::Item, S>,
    unclaimed: Vec<K::Stored>,
    following: Vec<(K::Stored, Follower<'a>)>,
    /// The keys of this round, beside their tickets.
    leading: (Vec<K::Stored>, Vec<Ticket<'a>>),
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
            handle,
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
        options: Options,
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
        let (mut seen, mut now) = (HashSet::new(), 0);
        for (position, key) in keys.iter().enumerate() {
            if position % KEYS_PER_CLOCK_READ == 0 {
                now = scope.core().context.clock.now();
            }
            let mut keep = |item: Item<'_>| {
                batch.found.insert(key.clone(), item.get::<V::Item>().clone());
            };
            if let Found::Nothing = scope.lookup(K::view(key), now, &caller, &mut keep) {
                match due_item(handle, key) {
                    Some(item) => drop(batch.found.insert(key.clone(), item)),
                    None if seen.insert(key) => batch.unclaimed.push(key.clone()),
                    None => {}
                }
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
                return ControlFlow::Break(Ok(R::from_result(Ok(mem::take(&mut self.found)))));
            };
            match follower.wait(call).await {
                Waited::Value(value) => self.keep(key, restore(value)),
                Waited::Failed(failure) if call.accepts(&failure, errors.error_type, core) => {
                    return ControlFlow::Break(errors.answer(failure));
                }
                Waited::Lead(ticket) => self.lead(key, ticket),
                Waited::Failed(_) | Waited::Retry => self.unclaimed.push(key),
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
        let (returned, query) = match origin::permit(scope.core(), call, &tickets).await {
            Ok(permit) => {
                let query = Query::start(scope.core(), call, permit);
                (query.drive(body).await.map(R::into_result), Some(query))
            }
            Err(why) => (Err(why), None),
        };
        let (ending, shared) = match &returned {
            Ok(Ok(_)) => (Ending::Answered, None),
            Ok(Err(error)) => (Ending::Failed, errors.share(error)),
            Err(why) => (Ending::TimedOut, Some(Failure::Refused(*why))),
        };
        query.into_iter().for_each(|mut query| query.end(ending));
        let mut rows = match returned {
            Ok(Ok(rows)) => rows,
            // A failed round fails the batch, unless each of its keys has a stale value.
            failed => {
                let all_stale = self.fail(keys, tickets, alone.is_empty(), shared);
                return (!all_stale).then(|| failed.map(R::from_result));
            }
        };
        let mut row_of = |key| rows.remove(key).map_or_else(V::null, V::from_item);
        let values: Vec<V> = keys.iter().map(&mut row_of).collect();
        let unshared: Vec<V> = alone.iter().map(row_of).collect();
        // A row that nobody asked for may be a key's row under another spelling, so in that case
        // a key without a row is not known to be absent.
        let nulls_are_true = rows.is_empty();
        for ((key, ticket), value) in keys.into_iter().zip(tickets).zip(values) {
            if nulls_are_true || value.item().is_some() {
                ticket.land(erase_ref(&value), scope.options());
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
            let Some(stale) = self.handle.copy_if(K::view(&key), |_| true) else { return false };
            self.scope.core().count(Counter::StaleHits);
            self.keep(key, stale);
        }
        true
    }

    fn fail(
        &mut self,
        keys: Vec<K::Stored>,
        tickets: Vec<Ticket<'a>>,
        mut all_stale: bool,
        failure: Option<Failure>,
    ) -> bool {
        let count = keys.len() as u64;
        for (key, ticket) in keys.into_iter().zip(tickets) {
            match ticket.fail(failure.clone()) {
                Some(stale) => self.keep(key, restore(stale)),
                None => all_stale = false,
            }
        }
        if all_stale {
            self.scope.core().add(Counter::StaleHits, count);
        }
        all_stale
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
                Claim::Ready(value) => self.keep(key, restore(value)),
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
                Next::Answer(value) => self.keep(key, restore(value)),
                Next::Load(ticket) => self.lead(key, ticket),
                Next::Wait(_given_up) => self.elsewhere.push(key),
            }
        }
    }

    fn lead(&mut self, key: K::Stored, ticket: Ticket<'a>) {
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
fn due_item<K: Key, V: Value>(handle: &Handle<K, V>, key: &K::Stored) -> Option<V::Item> {
    let options = handle.0.options();
    if !options.refreshes() || options.never_expires() {
        return None;
    }
    let value = handle.copy_if(K::view(key), |standing| standing == Standing::Due)?;
    handle.0.core().count(Counter::Hits);
    value.into_item()
}
