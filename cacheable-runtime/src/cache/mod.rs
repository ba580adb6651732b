//! The `Cache`: a set of methods' entries, and what those methods have in common.

mod builder;

use std::fmt;
use std::sync::Arc;

pub use builder::CacheBuilder;
use once_cell::sync::Lazy;
use parking_lot::Mutex;

use crate::load::Workers;
use crate::lockfree::{ArcRef, ItemType, TypeKey, TypeMap};
use crate::method::{AnyMethod, Method, Setup};
use crate::monitor::{Alerts, CacheStats};
#[cfg(feature = "redis")]
use crate::remote::Namespace;
use crate::tier::{Announcement, RedisError};
use crate::time::Clock;
use crate::types::Key;
use crate::write::{self, Receipt};

/// Holds the entries of any number of cached methods. Clones are cheap, and share them.
///
/// `self` is not part of a key, so give each database a `Cache` of its own.
#[derive(Clone)]
pub struct Cache(Arc<Inner>);

struct Inner {
    by_site: TypeMap,
    methods: Mutex<Vec<Arc<dyn AnyMethod>>>,
    context: Context,
}

/// What a method keeps of its `Cache`.
#[derive(Clone, Default)]
pub(crate) struct Context {
    pub clock: Clock,
    pub disabled: bool,
    pub alerts: Option<Alerts>,
    pub workers: Arc<Workers>,
    #[cfg(feature = "redis")]
    pub namespace: Option<Arc<Namespace>>,
}

impl Context {
    /// Whether other nodes' writes may be going unheard.
    #[inline]
    pub fn is_cut_off(&self) -> bool {
        #[cfg(feature = "redis")]
        if let Some(namespace) = &self.namespace {
            return !namespace.is_live();
        }
        false
    }
}

impl Cache {
    /// An empty cache in this process.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts a cache with other than the default set-up.
    pub fn builder() -> CacheBuilder {
        CacheBuilder::default()
    }

    /// The cache that free functions use.
    #[inline]
    pub fn global() -> &'static Self {
        static GLOBAL: Lazy<Cache> = Lazy::new(Cache::new);
        &GLOBAL
    }

    /// A cache that keeps nothing: every call runs its body.
    pub fn disabled() -> Self {
        Self::with(Context { disabled: true, ..Context::default() })
    }

    fn with(context: Context) -> Self {
        crate::lockfree::Readers::prepare();
        Self(Arc::new(Inner { by_site: TypeMap::default(), methods: Mutex::default(), context }))
    }

    /// Does what [`Handle::clear`](crate::Handle::clear) does, for every method in one step.
    /// In Redis that is the whole namespace.
    pub fn clear(&self) -> Receipt {
        let clearings = || self.methods().into_iter().map(AnyMethod::clearing).collect();
        let mut writes: Vec<_> = clearings();
        #[allow(unused_mut, reason = "without the `redis` feature")]
        let mut announcement = Announcement::default();
        #[cfg(feature = "redis")]
        if let Some(namespace) = &self.0.context.namespace {
            announcement.add_everything(namespace);
        }
        let receipt = write::as_one_step_with(announcement, &writes, write::Certainty::Finished);
        // A method that was first used meanwhile may have filled from one that was not yet cleared.
        while self.0.methods.lock().len() > writes.len() {
            writes = clearings();
            write::in_this_process(&writes, write::Certainty::Finished);
        }
        receipt
    }

    /// A receipt for all the writes made so far. Wait for it before the process exits.
    pub fn flush(&self) -> Receipt {
        #[cfg(feature = "redis")]
        if let Some(namespace) = &self.0.context.namespace {
            return namespace.flush();
        }
        Receipt::default()
    }

    /// A receipt that resolves once this node is connected to Redis and has applied every write
    /// that is there now. Its error says what is wrong otherwise, such as the password.
    pub fn catch_up(&self) -> Receipt {
        #[cfg(feature = "redis")]
        if let Some(namespace) = &self.0.context.namespace {
            return namespace.catch_up();
        }
        Receipt::default()
    }

    /// Why Redis is not in use, if it is not, and each reason that a method has had to do without it.
    pub fn redis_problems(&self) -> Vec<RedisError> {
        #[cfg(feature = "redis")]
        if let Some(namespace) = &self.0.context.namespace {
            return namespace.problems();
        }
        Vec::new()
    }

    /// Every method's figures. This also frees their expired entries.
    pub fn stats(&self) -> CacheStats {
        let named = |method: Arc<dyn AnyMethod>| (method.core().name.clone(), method.stats());
        let mut stats: Vec<_> = self.methods().into_iter().map(named).collect();
        stats.sort_by(|(a, _), (b, _)| a.cmp(b));
        CacheStats(stats)
    }

    pub(crate) fn methods(&self) -> Vec<Arc<dyn AnyMethod>> {
        self.0.methods.lock().clone()
    }

    /// The entries of the method that `site` stands for, if it has used this cache before.
    #[inline(always)]
    pub(crate) fn method<B: Key, K: Key>(
        &self,
        site: TypeKey<Method<B, K>>,
    ) -> Option<ArcRef<'_, Method<B, K>>> {
        self.0.by_site.get(site)
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn register<B: Key, K: Key>(
        &self,
        site: TypeKey<Method<B, K>>,
        setup: Setup<B, K>,
        item_type: ItemType,
    ) -> ArcRef<'_, Method<B, K>> {
        self.0.by_site.get_or_insert(site, || {
            let method = Method::new(setup, item_type, &self.0.context);
            self.0.methods.lock().push(method.clone());
            method
        })
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods = self.0.methods.lock().len();
        f.debug_struct("Cache").field("methods", &methods).finish_non_exhaustive()
    }
}
