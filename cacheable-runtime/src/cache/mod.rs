//! The `Cache`: a set of methods' entries, and what those methods have in common.

mod builder;
mod control;
mod global;

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

pub use builder::CacheBuilder;
pub use control::MethodControl;
pub use global::GlobalInUse;

use crate::dependency::scope;
use crate::engine::write::{PatternWrite, as_one_step};
use crate::engine::{AnyMethod, Context, Method, Setup};
use crate::pattern::{Calls, Pattern, Rows, tenant_digest};
use crate::shard::step::Certainty;
use crate::stats::CacheStats;
use crate::sync::barrier;
use crate::table::{ArcRef, ItemType, TypeKey, TypeMap};
use crate::tier::{Receipt, RedisError};
use crate::types::Key;

/// Holds the entries of any number of cached methods. Clones are cheap, and share them.
///
/// `self` is not part of a key, and writes by pattern act on one `Cache`. So give each database
/// exactly one, which all of its repositories share.
#[derive(Clone)]
pub struct Cache(Arc<Inner>);

struct Inner {
    by_site: TypeMap,
    context: Context,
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

    /// A cache that keeps nothing: every call runs its body.
    pub fn disabled() -> Self {
        Self::with(Context::disabled())
    }

    fn with(context: Context) -> Self {
        if !context.disabled {
            barrier::register();
        }
        Self(Arc::new(Inner { by_site: TypeMap::default(), context }))
    }

    /// Invalidates every entry that reads the rows, or does not say what it reads. Call it after the
    /// commit, or inside `#[cache_transaction]`.
    #[inline]
    pub fn invalidate(&self, rows: Rows) -> Receipt {
        match scope::is_in_transaction() {
            true => as_one_step(
                vec![Box::new(PatternWrite::new(self.context(), rows.0))],
                Certainty::Finished,
            ),
            false => self.context().write(&rows.0),
        }
    }

    /// Invalidates one tenant's entries in every method that has `tenant`, and all that is built on
    /// them. Tenants are compared as columns are, so any type of integer will do for another.
    pub fn clear_tenant(&self, tenant: impl Hash) -> Receipt {
        self.invalidate(Rows([Calls::of_tenant(tenant_digest(&tenant))].into_iter().collect()))
    }

    /// Does what [`Handle::clear`](crate::Handle::clear) does, for every method in one step.
    /// In Redis that is the whole namespace.
    pub fn clear(&self) -> Receipt {
        let mut targets: Vec<_> = self.methods().into_iter().map(|it| it.clearing(0)).collect();
        // These reach the methods that are first used meanwhile, and those of other nodes.
        targets.push(Box::new(PatternWrite::new(self.context(), Pattern::everything().into())));
        as_one_step(targets, Certainty::Finished)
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
        let named = |method: Arc<dyn AnyMethod>| (method.core().meter.name.clone(), method.stats());
        let mut stats: Vec<_> = self.methods().into_iter().map(named).collect();
        stats.sort_by(|(a, _), (b, _)| a.cmp(b));
        CacheStats(stats)
    }

    /// Hands every method's [`Stats`](crate::Stats) to the [`metrics`] recorder, with the label `method`.
    ///
    /// Call it before each scrape, or from a [`Schedule`](crate::Schedule). Load durations need no
    /// such call: each load records its own.
    #[cfg(feature = "metrics")]
    pub fn publish_metrics(&self) {
        self.methods().iter().for_each(|method| method.core().meter.publish(&method.stats()));
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    fn methods(&self) -> Vec<Arc<dyn AnyMethod>> {
        self.0.context.sweeper.methods()
    }

    /// The entries of the method that `site` stands for, if it has used this cache before.
    #[inline(always)]
    pub(crate) fn find<B: Key, K: Key>(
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
        let (context, functions) = (&self.0.context, setup.functions);
        // Before any write can find the method, and again for a recipient that came meanwhile.
        context.recipients.meet(functions);
        let method = self.0.by_site.get_or_insert(site, || Method::new(setup, item_type, context));
        context.recipients.meet(functions);
        method
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods = self.methods().len();
        f.debug_struct("Cache").field("methods", &methods).finish_non_exhaustive()
    }
}
