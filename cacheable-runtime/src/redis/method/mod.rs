//! One method's share of Redis, where its keys become text and its values bytes.

mod fetch;
mod fill;
mod guard;
mod key;

use std::hash::Hash;
use std::sync::{Arc, OnceLock, Weak};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::fill::NullBudget;
use self::key::WholeKey;
use super::format::message::{self, EVERY_METHOD, Extent};
use super::format::{self, entry, names};
use super::namespace::{Member, Namespace};
use super::server::CommonKeys;
use crate::guard::{Guard, Guards};
use crate::pattern::{Calls, LooseHasher, Pattern};
use crate::stats::{Counter, Meter};
use crate::tier::{Announcement, Asked, Fetch, Local, Receipt, Terms, Tier};
use crate::types::key::size_of_key;
use crate::types::{AnyItem, Key, Value, View, restore_ref};

const NAME_TAKEN: &str = "anything, as another method on this Cache has the same `remote` name";

/// A key that can go to Redis.
#[diagnostic::on_unimplemented(
    message = "a method with `remote` needs keys that can be written to Redis and read back",
    note = "derive `serde::Serialize` and `serde::Deserialize` for each argument in the key"
)]
pub trait SharedKey: Key<Stored: Serialize + DeserializeOwned> {}

#[diagnostic::do_not_recommend]
impl<K: Key<Stored: Serialize + DeserializeOwned>> SharedKey for K {}

/// A value that can go to Redis.
#[diagnostic::on_unimplemented(
    message = "a method with `remote` cannot write `{Self}` to Redis and check that it comes back equal",
    note = "derive `PartialEq`, `serde::Serialize` and `serde::Deserialize` for the row's type"
)]
pub trait SharedValue: Value + PartialEq + Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<V: Value + PartialEq + Serialize + DeserializeOwned> SharedValue for V {}

/// Turns a method's items into bytes and back.
#[derive(Clone, Copy)]
struct Codec {
    encode: fn(&dyn AnyItem) -> Result<Vec<u8>, &'static str>,
    decode: Decode,
    has_null: bool,
}

type Decode = fn(&[u8], entry::Origin) -> Option<Box<dyn AnyItem>>;

/// What `remote` and `version` ask for.
pub(crate) struct Sharing<B: Key, K: Key> {
    name: String,
    /// Entries that were stored under another are misses.
    version: String,
    codec: Codec,
    /// Chosen where the keys are known to be serializable.
    pub attach: Attach<B, K>,
}

/// It is told the method's label and its `null_capacity`.
type Attach<B, K> =
    fn(&Sharing<B, K>, Weak<dyn Local<B, K>>, &Arc<Namespace>, &str, u64) -> Arc<dyn Tier<B, K>>;

struct RemoteMethod<B: Key, K: Key> {
    local: Weak<dyn Local<B, K>>,
    namespace: Arc<Namespace>,
    name: String,
    /// What the method is called in statistics and reports.
    label: String,
    /// A method that came second to its name still sends and receives writes, but stores nothing.
    owns_name: bool,
    /// The head of the stream, and the two generations that entries of format `c1` depend on.
    generation_keys: CommonKeys,
    version: u64,
    codec: Codec,
    nulls: NullBudget,
    hashes_its_data: OnceLock<bool>,
}

impl<B: Key, K: Key> Sharing<B, K> {
    pub fn calls(&self) -> Calls {
        Calls::named(&names::escape(&self.name))
    }
}

impl<B: SharedKey, K: SharedKey> Sharing<B, K> {
    pub fn new<V: SharedValue>(name: String, version: String, has_null: bool) -> Self {
        let codec = Codec {
            encode: |item| format::value::encode(restore_ref::<V>(item)),
            decode: |bytes, origin| Some(Box::new(format::value::decode::<V>(bytes, origin)?)),
            has_null,
        };
        Self { name, version, codec, attach: Self::new_tier }
    }

    fn new_tier(
        &self,
        local: Weak<dyn Local<B, K>>,
        namespace: &Arc<Namespace>,
        label: &str,
        null_capacity: u64,
    ) -> Arc<dyn Tier<B, K>> {
        let name = names::escape(&self.name);
        let generation_key = |method: &str| names::generation(&namespace.name, method);
        let method = Arc::new_cyclic(|this: &Weak<RemoteMethod<B, K>>| RemoteMethod {
            local,
            namespace: namespace.clone(),
            owns_name: namespace.add_member(&name, this.clone()),
            generation_keys: Arc::new([
                namespace.head[0].clone(),
                generation_key(EVERY_METHOD),
                generation_key(&name),
            ]),
            name: name.clone(),
            label: label.to_owned(),
            version: entry::digest(self.version.as_bytes()),
            codec: self.codec,
            nulls: NullBudget::new(null_capacity),
            hashes_its_data: OnceLock::new(),
        });
        if !method.owns_name {
            method.report(NAME_TAKEN);
        }
        method
    }
}

impl<B: Key, K: Key> RemoteMethod<B, K> {
    fn report(&self, why: &'static str) {
        self.namespace.report(&self.label, why);
    }

    fn keep_out(&self, why: &'static str, meter: &Meter) {
        meter.count(Counter::RemoteUnshared);
        self.report(why);
    }
}

impl<B: SharedKey, K: SharedKey> Tier<B, K> for RemoteMethod<B, K> {
    fn text_of(&self, key: View<'_, B, K>, meter: &Meter) -> Option<String> {
        let text = match self.owns_name {
            true => format::key::encode(&WholeKey::<B, K>::of(key)),
            false => Err(NAME_TAKEN),
        };
        text.map_err(|why| self.keep_out(why, meter)).ok()
    }

    fn hashes_its_data(&self, key: View<'_, B, K>) -> bool {
        *self.hashes_its_data.get_or_init(|| {
            let mut hasher = LooseHasher::new(0);
            key.hash(&mut hasher);
            format::key::texts_in(&WholeKey::<B, K>::of(key)) == Some(hasher.texts())
        })
    }

    fn fetch<'a>(
        self: Arc<Self>,
        keys: &'a [Option<Asked>],
        terms: Terms,
        meter: &'a Meter,
    ) -> Fetch<'a> {
        Box::pin(self.fetch_all(keys, terms, meter))
    }

    fn announce_key(&self, key: View<'_, B, K>, has_views: bool, announcement: &mut Announcement) {
        // Nodes of format `c1` cache no oversized key, but a guard of theirs may rule it out.
        let extent = size_of_key(key).map_or(Extent::Guard, |_| {
            format::key::encode(&WholeKey::<B, K>::of(key)).map_or(Extent::All, Extent::Key)
        });
        for extent in [extent].into_iter().chain(has_views.then_some(Extent::All)) {
            let target = message::Target { method: self.name.clone(), extent };
            self.namespace.announce_target(target, announcement);
        }
    }

    fn share_guard(self: Arc<Self>, guards: Arc<Guards<B, K>>, bound: B::Stored) -> Receipt {
        self.namespace.clone().in_background(self.upload_guard(guards, bound))
    }

    fn adopt_guard(
        self: Arc<Self>,
        guards: Arc<Guards<B, K>>,
        bound: (B::Stored, Option<u32>),
        guard: Guard<K>,
    ) -> Receipt {
        self.namespace.clone().in_background(self.download_guard(guards, bound, guard))
    }
}

impl<B: SharedKey, K: SharedKey> Member for RemoteMethod<B, K> {
    fn call(&self, text: &str) -> Option<Pattern> {
        Some(self.local.upgrade()?.call(format::key::decode::<WholeKey<B, K>>(text)?.view()))
    }
}
