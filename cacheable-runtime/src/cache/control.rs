//! What an operator can do to a method, knowing only its name.

use std::fmt;

use super::Cache;
use crate::stats::Stats;
use crate::tier::Receipt;

/// The methods of one [`Cache`] that have one name. Get it from [`Cache::method`].
///
/// A cache learns of a method by its first call. What is done here before that still applies to it,
/// so a misspelt name is no error: check [`is_known`](Self::is_known).
#[derive(Clone)]
pub struct MethodControl {
    cache: Cache,
    name: String,
}

impl Cache {
    /// Every method and instantiation that has this name in [`stats`](Self::stats), such as
    /// `"Users::by_id"`.
    pub fn method(&self, name: &str) -> MethodControl {
        MethodControl { cache: self.clone(), name: name.into() }
    }
}

impl MethodControl {
    /// Whether a method of this name has used the cache yet.
    pub fn is_known(&self) -> bool {
        !self.cache.context().methods_named(&self.name).is_empty()
    }

    /// The sum of their figures, or `None` if the name is not known.
    pub fn stats(&self) -> Option<Stats> {
        let methods = self.cache.context().methods_named(&self.name);
        methods.iter().map(|method| method.stats()).reduce(Stats::plus)
    }

    /// Does what [`Handle::clear`](crate::Handle::clear) does, for all of them in one step.
    pub fn clear(&self) -> Receipt {
        self.cache.context().clear_named(&self.name)
    }

    /// Clears them on every node, and sends their calls on this one straight to the body, as
    /// `bypass` does. A method that calls one is not cached meanwhile. Writes still reach other nodes.
    pub fn disable(&self) -> Receipt {
        self.cache.context().switch_off(&self.name)
    }

    /// Undoes [`disable`](Self::disable), and clears them once more. Otherwise it does nothing.
    pub fn enable(&self) -> Receipt {
        self.cache.context().switch_on(&self.name)
    }

    /// Whether [`disable`](Self::disable) is in force.
    pub fn is_disabled(&self) -> bool {
        self.cache.context().switches.is_off(&self.name)
    }
}

impl fmt::Debug for MethodControl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MethodControl").field(&self.name).finish()
    }
}
