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
use super::format::message::{self, EVERY_METHOD, Scope};
use super::format::{self, entry, names};
use super::namespace::{Announcement, Member, Namespace};
use super::server::GenerationKeys;
use crate::cache::Context;
use crate::guard::Guard;
use crate::method::{Core, Method, View};
use crate::monitor::Counter;
use crate::tier::{Codec, Fetch, Sharing, Tier, Written};
use crate::time::{Nanos, nanos};
use crate::types::key::is_oversized;
use crate::types::{Key, Value, restore_ref};
use crate::write::{Receipt, Target, Write};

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
pub trait SharedValue: Value<Item: Serialize + DeserializeOwned> {}

#[diagnostic::do_not_recommend]
impl<V: Value<Item: Serialize + DeserializeOwned>> SharedValue for V {}

pub(crate) fn codec<V: SharedValue>() -> Codec {
    Codec {
        encode: |item| format::value::encode(restore_ref::<V::Item>(item)),
        decode: |bytes| Some(Box::new(format::value::decode::<V::Item>(bytes)?)),
    }
}

struct RemoteMethod<B: Key, K: Key> {
    local: Weak<Method<B, K>>,
    namespace: Arc<Namespace>,
    name: String,
    /// What the method is called in statistics and reports.
    label: String,
    /// A method that came second to its name still sends and receives writes, but stores nothing.
    owns_name: bool,
    generation_keys: GenerationKeys,
    version: u64,
    codec: Codec,
    nulls: NullBudget,
}

pub(crate) fn attach<B: SharedKey, K: SharedKey>(
    sharing: &Sharing<B, K>,
    local: Weak<Method<B, K>>,
    context: &Context,
    label: &str,
    null_capacity: u64,
) -> Option<Arc<dyn Tier<B, K>>> {
    let namespace = context.namespace.as_ref()?;
    let name = names::escape(&sharing.name);
    let generation_key = |method| names::generation(&namespace.name, method);
    let method = Arc::new_cyclic(|this: &Weak<RemoteMethod<B, K>>| RemoteMethod {
        local,
        namespace: namespace.clone(),
        owns_name: namespace.add_member(&name, this.clone()),
        generation_keys: Arc::new([EVERY_METHOD, &name].map(generation_key)),
        name: name.clone(),
        label: label.to_owned(),
        version: entry::digest(sharing.version.as_bytes()),
        codec: sharing.codec,
        nulls: NullBudget::new(null_capacity),
    });
    if !method.owns_name {
        method.report(NAME_TAKEN);
    }
    Some(method)
}

impl<B: Key, K: Key> RemoteMethod<B, K> {
    fn report(&self, why: &'static str) {
        self.namespace.report(&self.label, why);
    }

    fn keep_out(&self, why: &'static str, core: &Core) {
        core.count(Counter::RemoteUnshared);
        self.report(why);
    }
}

impl<B: SharedKey, K: SharedKey> Tier<B, K> for RemoteMethod<B, K> {
    fn text_of(&self, key: View<'_, B, K>, core: &Core) -> Option<String> {
        let text = match self.owns_name {
            true => format::key::encode(&WholeKey::<B, K>::of(key)),
            false => Err(NAME_TAKEN),
        };
        text.map_err(|why| self.keep_out(why, core)).ok()
    }

    fn fetch<'a>(
        self: Arc<Self>,
        keys: &'a [Option<String>],
        refresh: Nanos,
        core: &'a Core,
    ) -> Fetch<'a> {
        Box::pin(self.fetch_all(keys, Duration::from_nanos(refresh), core))
    }

    fn announce(
        &self,
        written: Written<View<'_, B, K>>,
        hold: Nanos,
        announcement: &mut Announcement,
    ) {
        let scope = match written {
            // No node caches such a key, but a guard may rule it out.
            Written::Key(key) if is_oversized(key) => Scope::Guard,
            Written::Key(key) => {
                let key = WholeKey::<B, K>::of(key);
                let text = match format::key::has_other_spellings(&key) {
                    true => Err(MANY_SPELLINGS),
                    false => format::key::encode(&key),
                };
                // Other nodes cannot be told which key it is, and may have copies of their own.
                text.map_err(|why| self.report(why)).map_or(Scope::All, Scope::Key)
            }
            Written::All => Scope::All,
            Written::Unknown => Scope::Guard,
        };
        let method = self.name.clone();
        let target = message::Target { method, scope };
        announcement.add(&self.namespace, target, Duration::from_nanos(hold));
    }

    fn share_guard(self: Arc<Self>, bound: B::Stored) -> Receipt {
        self.namespace.clone().in_background(self.upload_guard(bound))
    }

    fn adopt_guard(self: Arc<Self>, bound: B::Stored, guard: Guard<K>) -> Receipt {
        self.namespace.clone().in_background(self.download_guard(bound, guard))
    }
}

impl<B: SharedKey, K: SharedKey> Member for RemoteMethod<B, K> {
    fn is_in_use(&self) -> bool {
        self.local.strong_count() > 0
    }

    fn local_write(&self, scope: &Scope, hold: Duration) -> Option<Box<dyn Write>> {
        let local = self.local.upgrade()?;
        let target = match scope {
            // Another version of the service may have keys of another type.
            Scope::Key(text) => format::key::decode(text)
                .map_or(Target::All, |key: WholeKey<B, K>| {
                    Target::Key(local.hash(key.view()), Arc::new(key.0))
                }),
            Scope::All => Target::All,
            Scope::Guard => Target::Unknown(None),
        };
        Some(local.write(target, nanos(hold)))
    }
}
