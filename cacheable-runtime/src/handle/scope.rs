//! Hides the bound key parts, so that a trait can declare a handle without knowing them.

use std::sync::Arc;

use crate::flight::Claim;
use crate::guard::{Guard, GuardError, Scan};
use crate::load::Call;
use crate::lockfree::{Item, Parcel};
use crate::method::{AnyMethod, Core, Found, Method, Options, View};
use crate::monitor::{Describe, Stats};
use crate::store::Standing;
use crate::tier::Fetch;
use crate::time::{NEVER, Nanos};
use crate::types::Key;
use crate::write::{PreloadId, Receipt, Target, Write};

/// A method's operations, for keys that share their bound parts.
pub(crate) trait Scope<K: Key>: Send + Sync {
    fn duplicate(&self) -> Box<dyn Scope<K>>;
    fn core(&self) -> &Core;
    fn options(&self) -> &Options;
    fn stats(&self) -> Stats;

    fn lookup(
        &self,
        key: K::View<'_>,
        now: Nanos,
        caller: Describe<'_>,
        take: &mut dyn FnMut(Item<'_>),
    ) -> Found<()>;
    fn note_absent(&self, key: K::View<'_>, caller: Describe<'_>);
    fn inspect(&self, key: K::View<'_>, look: &mut dyn FnMut(Option<Item<'_>>, Standing));
    fn claim(&self, key: K::View<'_>, call: &Call<'_>) -> Claim<'_>;
    /// `None` if there is no second tier, or nothing to ask it.
    fn fetch(&self, keys: &[K::Stored]) -> Option<Fetch<'_>>;

    fn invalidate(&self, key: K::View<'_>) -> Receipt;
    fn put(&self, key: K::View<'_>, value: &mut dyn Parcel) -> Receipt;
    fn key_write(&self, key: K::View<'_>) -> Box<dyn Write>;
    fn unknown_key_write(&self) -> Box<dyn Write>;
    fn clearing_write(&self) -> Box<dyn Write>;

    fn start_preload(&self) -> PreloadId;
    fn preload(&self, id: PreloadId, key: K::View<'_>, value: &mut dyn Parcel) -> bool;
    fn end_preload(&self, id: PreloadId);
    fn start_scan(&self, guard: Guard<K>) -> Result<Box<dyn Scan<K>>, GuardError>;
    fn share_guard(&self) -> Option<Receipt>;
    fn adopt_guard(&self, guard: Guard<K>) -> Option<Receipt>;
}

pub(crate) struct Bound<B: Key, K: Key> {
    method: Arc<Method<B, K>>,
    parts: B::Stored,
    options: Options,
}

impl<B: Key, K: Key> Bound<B, K> {
    #[inline]
    pub fn scope(
        method: Arc<Method<B, K>>,
        parts: B::Stored,
        options: Options,
    ) -> Box<dyn Scope<K>> {
        let options = options.for_tiers(method.tier.is_some());
        Box::new(Self { method, parts, options })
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

impl<B: Key, K: Key> Scope<K> for Bound<B, K> {
    fn duplicate(&self) -> Box<dyn Scope<K>> {
        Self::scope(Arc::clone(&self.method), self.own_parts(), self.options.clone())
    }

    fn core(&self) -> &Core {
        &self.method.core
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn stats(&self) -> Stats {
        self.method.stats()
    }

    fn lookup(
        &self,
        key: K::View<'_>,
        now: Nanos,
        caller: Describe<'_>,
        take: &mut dyn FnMut(Item<'_>),
    ) -> Found<()> {
        let key = self.whole(key);
        self.method.lookup(self.method.hash(key), key, now, caller, take)
    }

    fn note_absent(&self, key: K::View<'_>, caller: Describe<'_>) {
        self.method.note_absent(Some(key), caller);
    }

    fn inspect(&self, key: K::View<'_>, look: &mut dyn FnMut(Option<Item<'_>>, Standing)) {
        let key = self.whole(key);
        self.method.inspect(self.method.hash(key), key, look);
    }

    fn claim(&self, key: K::View<'_>, call: &Call<'_>) -> Claim<'_> {
        let key = self.whole(key);
        self.method.claim(self.method.hash(key), &mut self.method.own(key), call)
    }

    fn fetch(&self, keys: &[K::Stored]) -> Option<Fetch<'_>> {
        let tier = self.method.tier.as_ref().filter(|_| !keys.is_empty())?.clone();
        let text_of = |key| tier.text_of(self.whole(K::view(key)), self.core());
        let texts: Vec<_> = keys.iter().map(text_of).collect();
        Some(Box::pin(async move { tier.fetch(&texts, NEVER, self.core()).await }))
    }

    fn invalidate(&self, key: K::View<'_>) -> Receipt {
        self.method.invalidate(self.whole(key))
    }

    fn put(&self, key: K::View<'_>, value: &mut dyn Parcel) -> Receipt {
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

    fn preload(&self, id: PreloadId, key: K::View<'_>, value: &mut dyn Parcel) -> bool {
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
