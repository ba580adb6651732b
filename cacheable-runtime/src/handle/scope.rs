//! Hides the bound key parts, so that a trait can declare a handle without knowing them.

use std::sync::Arc;

use super::Handle;
use crate::flight::Claim;
use crate::guard::{Guard, GuardError, Scan};
use crate::load::Call;
use crate::method::{AnyMethod, Core, Lookup, Method, Options, View};
use crate::monitor::{Describe, Stats};
use crate::store::Standing;
use crate::tier::Fetch;
use crate::time::NEVER;
use crate::types::{Key, Value};
use crate::write::{PreloadId, Receipt, Target, Write};

/// A method's operations, for keys that share their bound parts.
pub(crate) trait Scope<K: Key, V: Value>: Send + Sync {
    fn core(&self) -> &Core;
    fn options(&self) -> &Options<V>;
    fn stats(&self) -> Stats;

    fn lookup(&self, key: K::View<'_>, caller: Describe<'_>) -> Lookup<V>;
    fn note_absent(&self, key: K::View<'_>, caller: Describe<'_>);
    fn inspect(&self, key: K::View<'_>) -> Option<(V, Standing)>;
    fn claim(&self, key: K::View<'_>, call: &Call<'_>) -> Claim<'_, V>;
    /// `None` if there is no second tier, or nothing to ask it.
    fn fetch(&self, keys: &[K::Stored]) -> Option<Fetch<'_, V>>;

    fn invalidate(&self, key: K::View<'_>) -> Receipt;
    fn put(&self, key: K::View<'_>, value: V) -> Receipt;
    fn key_write(&self, key: K::View<'_>) -> Box<dyn Write>;
    fn unknown_key_write(&self) -> Box<dyn Write>;
    fn clearing_write(&self) -> Box<dyn Write>;

    fn start_preload(&self) -> PreloadId;
    fn preload(&self, id: PreloadId, key: K::View<'_>, value: V) -> bool;
    fn end_preload(&self, id: PreloadId);
    fn start_scan(&self, guard: Guard<K>) -> Result<Box<dyn Scan<K>>, GuardError>;
    fn share_guard(&self) -> Option<Receipt>;
    fn adopt_guard(&self, guard: Guard<K>) -> Option<Receipt>;
}

pub(crate) struct Bound<B: Key, K: Key, V: Value> {
    method: Arc<Method<B, K, V>>,
    parts: B::Stored,
    options: Options<V>,
}

impl<B: Key, K: Key, V: Value> Bound<B, K, V> {
    pub fn handle(
        method: Arc<Method<B, K, V>>,
        parts: B::Stored,
        options: Options<V>,
    ) -> Handle<K, V> {
        let options = options.for_tiers(method.tier.is_some());
        Handle(Arc::new(Self { method, parts, options }))
    }

    #[inline(always)]
    fn whole<'a, 'k: 'a>(&'a self, key: K::View<'k>) -> View<'a, B, K> {
        (B::view(&self.parts), K::shorten(key))
    }

    fn own_parts(&self) -> B::Stored {
        B::store(B::view(&self.parts))
    }

    fn write(&self, target: Target<B, K>) -> Box<dyn Write> {
        Arc::clone(&self.method).write(target, self.options.load.lock_timeout)
    }
}

impl<B: Key, K: Key, V: Value> Scope<K, V> for Bound<B, K, V> {
    fn core(&self) -> &Core {
        &self.method.core
    }

    fn options(&self) -> &Options<V> {
        &self.options
    }

    fn stats(&self) -> Stats {
        self.method.stats()
    }

    fn lookup(&self, key: K::View<'_>, caller: Describe<'_>) -> Lookup<V> {
        self.method.lookup(self.whole(key), caller)
    }

    fn note_absent(&self, key: K::View<'_>, caller: Describe<'_>) {
        self.method.note_absent(Some(key), caller);
    }

    fn inspect(&self, key: K::View<'_>) -> Option<(V, Standing)> {
        let key = self.whole(key);
        self.method.inspect(self.method.hash(key), key)
    }

    fn claim(&self, key: K::View<'_>, call: &Call<'_>) -> Claim<'_, V> {
        let key = self.whole(key);
        self.method.claim(self.method.hash(key), &mut self.method.own(key), call)
    }

    fn fetch(&self, keys: &[K::Stored]) -> Option<Fetch<'_, V>> {
        let tier = self.method.tier.as_ref().filter(|_| !keys.is_empty())?.clone();
        let text_of = |key| tier.text_of(self.whole(K::view(key)), self.core());
        let texts: Vec<_> = keys.iter().map(text_of).collect();
        Some(Box::pin(async move { tier.fetch(&texts, NEVER, self.core()).await }))
    }

    fn invalidate(&self, key: K::View<'_>) -> Receipt {
        self.method.invalidate(self.whole(key))
    }

    fn put(&self, key: K::View<'_>, value: V) -> Receipt {
        self.method.put(self.whole(key), value, &self.options)
    }

    fn key_write(&self, key: K::View<'_>) -> Box<dyn Write> {
        let key = self.whole(key);
        self.write(Target::Key(self.method.hash(key), Arc::new(<(B, K)>::store(key))))
    }

    fn unknown_key_write(&self) -> Box<dyn Write> {
        self.write(Target::Unknown(Some(self.own_parts())))
    }

    fn clearing_write(&self) -> Box<dyn Write> {
        self.write(Target::All)
    }

    fn start_preload(&self) -> PreloadId {
        self.method.start_preload()
    }

    fn preload(&self, id: PreloadId, key: K::View<'_>, value: V) -> bool {
        self.method.preload(id, self.whole(key), value, &self.options)
    }

    fn end_preload(&self, id: PreloadId) {
        self.method.end_preload(id);
    }

    fn start_scan(&self, guard: Guard<K>) -> Result<Box<dyn Scan<K>>, GuardError> {
        self.method.start_scan(B::view(&self.parts), guard)
    }

    fn share_guard(&self) -> Option<Receipt> {
        Some(self.method.tier.clone()?.share_guard(self.own_parts()))
    }

    fn adopt_guard(&self, guard: Guard<K>) -> Option<Receipt> {
        Some(self.method.tier.clone()?.adopt_guard(self.own_parts(), guard))
    }
}
