//! The `remote` option, which is the only place that asks keys and values to be serializable.

use std::fmt::Display;

use crate::engine::Setup;
#[cfg(feature = "redis")]
use crate::redis::{SharedKey, SharedValue, Sharing};
use crate::types::Key;
#[cfg(feature = "redis")]
use crate::types::Layout;

#[cfg(feature = "redis")]
impl<B: Key, K: Key> Setup<B, K> {
    /// `owner` and `parameters` name the method's `Self` and its own generic arguments.
    pub fn remote<L: Layout>(
        mut self,
        _layout: L,
        name: impl Display,
        version: impl Display,
        owner: &str,
        parameters: &[&dyn Display],
    ) -> Self
    where
        B: SharedKey,
        K: SharedKey,
        L::Item: SharedValue,
    {
        // Which method or instantiation claims a name can differ from node to node, so entries say
        // whose they are. Generic arguments keep their paths, which may be all that tells them apart.
        let value = super::without_paths(std::any::type_name::<L::Value>());
        let mut version = format!("{version} {} {value}", self.name);
        version.extend(owner.find('<').map(|start| &owner[start..]));
        version.extend(parameters.iter().map(|parameter| format!(" {parameter}")));
        // The option changes what a null marker means, and what an `Option` is stored as.
        version.extend(L::NULL_IS_ERROR.then_some(" not_found"));
        self.sharing = Some(Sharing::new::<L::Item>(name.to_string(), version, L::HAS_NULL));
        self
    }
}

/// Stands in for the above, so that its absence is one error that names the fix.
#[cfg(not(feature = "redis"))]
impl<B: Key, K: Key> Setup<B, K> {
    pub fn remote<L>(
        self,
        _: L,
        _: impl Display,
        _: impl Display,
        _: &str,
        _: &[&dyn Display],
    ) -> Self
    where
        L: NeedsRedis,
    {
        self
    }
}

#[cfg(not(feature = "redis"))]
#[diagnostic::on_unimplemented(
    message = "`remote` needs the `redis` feature",
    note = "add `features = [\"redis\"]` to the `cacheable-runtime` dependency"
)]
pub trait NeedsRedis {}
