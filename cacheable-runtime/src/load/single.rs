//! The miss of one key.

use std::pin::{Pin, pin};
use std::sync::Arc;

use super::{Call, ErrorSharing, Failed, Loaded, Purpose, check_caller, origin, to_answer};
use crate::flight::{Claim, Waited};
use crate::limits::Unavailable;
use crate::method::{Method, Options, Stored, View};
use crate::monitor::Counter;
use crate::types::key::is_oversized;
use crate::types::{Answer, Key, Value};

/// A call that has to load. It borrows nothing, so the body is free to take the arguments.
pub struct Miss<B: Key, K: Key, V: Value> {
    pub(super) method: Arc<Method<B, K, V>>,
    pub(super) hash: u64,
    /// None if it is too large to keep.
    pub(super) key: Option<Stored<B, K>>,
    pub(super) options: Options<V>,
    pub(super) caller: Option<String>,
}

impl<B: Key, K: Key, V: Value> Method<B, K, V> {
    /// The key to keep, unless it is too large.
    #[inline]
    pub fn own(&self, key: View<'_, B, K>) -> Option<Stored<B, K>> {
        if is_oversized(key) {
            self.core.count(Counter::OversizedKeys);
            return None;
        }
        Some(<(B, K)>::store(key))
    }
}

impl<B: Key, K: Key, V: Value> Miss<B, K, V> {
    #[inline]
    pub(crate) fn new(
        method: Arc<Method<B, K, V>>,
        hash: u64,
        key: View<'_, B, K>,
        options: Options<V>,
        caller: impl Fn() -> Option<String>,
    ) -> Self {
        let wants_caller = options.load.limits.is_some() || method.core.watch.is_some();
        Self {
            key: method.own(key),
            options: options.for_tiers(method.tier.is_some()),
            method,
            hash,
            caller: wants_caller.then(caller).flatten(),
        }
    }

    pub(super) fn count_and_check_caller(&self) -> Result<(), Unavailable> {
        let core = &self.method.core;
        core.count(Counter::Misses);
        check_caller(core, self.options.load.limits.as_ref(), self.caller.as_deref())
    }

    /// Answers a denied caller. Its refusal says nothing of the origin, so it starts no pause.
    #[cold]
    pub(super) fn refuse<R: Answer<Value = V>>(&self, why: Unavailable) -> Loaded<R> {
        self.method.core.note_miss();
        let key = self.key.as_ref().map(<(B, K)>::view);
        let (stale, _) = key.and_then(|key| self.method.inspect(self.hash, key)).ok_or(why)?;
        self.method.core.count(Counter::StaleHits);
        to_answer(Ok(stale))
    }

    /// The load takes the key, which an alert may want afterwards.
    #[inline]
    pub(super) fn key_for_alerts(&self) -> Option<K::Stored> {
        let shows_keys = self.method.core.watch.as_ref().is_some_and(|watch| watch.shows_keys());
        self.key.as_ref().filter(|_| shows_keys).map(|(_, key)| K::store(K::view(key)))
    }

    #[inline]
    pub(super) fn note_absent(&self, key: Option<K::Stored>) {
        self.method.core.count(Counter::NullMisses);
        self.method.note_absent(key.as_ref().map(K::view), &|| self.caller.clone());
    }

    #[inline]
    pub(crate) async fn answer<R: Answer<Value = V>>(
        &mut self,
        errors: ErrorSharing<R::Error>,
        body: impl Future<Output = R>,
    ) -> Loaded<R> {
        if let Err(why) = self.count_and_check_caller() {
            return self.refuse(why);
        }
        let key = self.key_for_alerts();
        let result = self.load(Purpose::Answer, errors, pin!(Some(body))).await;
        let result = result.expect("only a background load leaves its key to another");
        if result.as_ref().is_ok_and(|value| value.item().is_none()) {
            self.note_absent(key);
        } else {
            self.method.core.note_miss();
        }
        to_answer(result)
    }

    /// Gets the value from this call's load or another's. In the background it waits for no other.
    #[inline]
    pub(super) async fn load<R: Answer<Value = V>>(
        &mut self,
        purpose: Purpose,
        errors: ErrorSharing<R::Error>,
        body: Pin<&mut Option<impl Future<Output = R>>>,
    ) -> Option<Result<V, Failed<R::Error>>> {
        let core = &self.method.core;
        let call = &Call::new(&self.options.load, purpose);
        // The claim takes the key.
        let shared = self.method.tier.as_ref().zip(self.key.as_ref());
        let text = shared.and_then(|(tier, key)| tier.text_of(<(B, K)>::view(key), core));
        let mut ticket = loop {
            let follower = match self.method.claim(self.hash, &mut self.key, call) {
                Claim::Ready(value) => return Some(Ok(value)),
                Claim::Lead(ticket) => break Some(ticket),
                Claim::Alone => break None,
                Claim::Follow(_) if call.is_background() => return None,
                Claim::Follow(follower) => follower,
            };
            match follower.wait(call).await {
                Waited::Value(value) => return Some(Ok(value)),
                Waited::Lead(ticket) => break Some(ticket),
                Waited::Failed(failure) => {
                    if let Some(failed) = errors.hear(&failure, call, core) {
                        return Some(Err(failed));
                    }
                }
                Waited::Retry => {}
            }
        };

        if let Some(text) = text
            && let Some(led) = ticket.take()
        {
            // Boxed, so that the future of a method without `remote` has no room for it.
            match Box::pin(self.method.ask_fleet(led, text, &self.options, call)).await {
                Ok(value) => return Some(Ok(value)),
                Err(led) => ticket = Some(led),
            }
        }

        let result = origin::query(core, call, ticket.as_slice(), body).await;
        match (ticket, &result) {
            (None, _) => {}
            (Some(ticket), Ok(value)) => ticket.land(value, &self.options),
            (Some(ticket), Err(failed)) => {
                if let Some(stale) = ticket.fail(errors.tell(failed)) {
                    call.count(core, Counter::StaleHits);
                    return Some(Ok(stale));
                }
            }
        }
        Some(result)
    }
}
