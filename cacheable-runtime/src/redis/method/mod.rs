//! One method's share of Redis, where its keys become text and its values bytes.

mod fetch;
mod fill;
mod guard;
mod key;

use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::fill::NullBudget;
use self::key::WholeKey;
use super::format::message::{self, EVERY_METHOD, Extent};
use super::format::{self, entry, names};
use super::namespace::{Member, Namespace};
use super::server::CommonKeys;
use crate::guard::{Guard, Guards};
use crate::shard::step::Write;
use crate::stats::{Counter, Meter};
use crate::tier::{Announcement, Fetch, Local, Receipt, Tier, Written};
use crate::time::{Nanos, nanos};
use crate::types::key::size_of_key;
use crate::types::{AnyItem, Key, Value, View, restore_ref};

const NAME_TAKEN: &str = "anything, as another method on this Cache has the same `remote` name";
const MANY_SPELLINGS: &str = "a key that equals keys which serialize differently; normalize it";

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
    message = "a method with `remote` cannot write `{Self}` to Redis and read it back",
    note = "derive `serde::Serialize` and `serde::Deserialize` for the row's type"
)]
pub trait SharedValue: Value + Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<V: Value + Serialize + DeserializeOwned> SharedValue for V {}

/// Turns a method's items into bytes and back.
#[derive(Clone, Copy)]
struct Codec {
    encode: fn(&dyn AnyItem) -> Result<Vec<u8>, &'static str>,
    decode: fn(&[u8]) -> Option<Box<dyn AnyItem>>,
    has_null: bool,
}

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
    generation_keys: CommonKeys,
    version: u64,
    codec: Codec,
    nulls: NullBudget,
}

impl<B: SharedKey, K: SharedKey> Sharing<B, K> {
    pub fn new<V: SharedValue>(name: String, version: String, has_null: bool) -> Self {
        let codec = Codec {
            encode: |item| format::value::encode(restore_ref::<V>(item)),
            decode: |bytes| Some(Box::new(format::value::decode::<V>(bytes)?)),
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
        let generation_key = |method| names::generation(&namespace.name, method);
        let method = Arc::new_cyclic(|this: &Weak<RemoteMethod<B, K>>| RemoteMethod {
            local,
            namespace: namespace.clone(),
            owns_name: namespace.add_member(&name, this.clone()),
            generation_keys: Arc::new([EVERY_METHOD, &name].map(generation_key)),
            name: name.clone(),
            label: label.to_owned(),
            version: entry::digest(self.version.as_bytes()),
            codec: self.codec,
            nulls: NullBudget::new(null_capacity),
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

    fn announce_extent(&self, extent: Extent, hold: Nanos, announcement: &mut Announcement) {
        let target = message::Target { method: self.name.clone(), extent };
        self.namespace.announce(target, Duration::from_nanos(hold), announcement);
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

    fn fetch<'a>(
        self: Arc<Self>,
        keys: &'a [Option<String>],
        refresh: Nanos,
        meter: &'a Meter,
    ) -> Fetch<'a> {
        Box::pin(self.fetch_all(keys, Duration::from_nanos(refresh), meter))
    }

    fn announce(&self, written: &Written<B, K>, hold: Nanos, announcement: &mut Announcement) {
        match written {
            Written::Key(key) => self.announce_key(<(B, K)>::view(key), hold, announcement),
            Written::All => self.announce_extent(Extent::All, hold, announcement),
        }
    }

    fn announce_key(&self, key: View<'_, B, K>, hold: Nanos, announcement: &mut Announcement) {
        // No node caches an oversized key, but a guard may rule it out.
        let extent = size_of_key(key).map_or(Extent::Guard, |_| {
            let key = WholeKey::<B, K>::of(key);
            let text = match format::key::has_other_spellings(&key) {
                true => Err(MANY_SPELLINGS),
                false => format::key::encode(&key),
            };
            // Other nodes cannot be told which key it is, and may have copies of their own.
            text.map_err(|why| self.report(why)).map_or(Extent::All, Extent::Key)
        });
        self.announce_extent(extent, hold, announcement);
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
    fn is_in_use(&self) -> bool {
        self.local.strong_count() > 0
    }

    fn local_write(&self, extent: &Extent, hold: Duration) -> Option<Box<dyn Write>> {
        let local = self.local.upgrade()?;
        let written = match extent {
            // Another version of the service may have keys of another type.
            Extent::Key(text) => format::key::decode(text)
                .map_or(Written::All, |key: WholeKey<B, K>| Written::Key(Arc::new(key.0))),
            Extent::All | Extent::Guard => Written::All,
        };
        Some(local.write(written, nanos(hold)))
    }
}
