//! What a method's keys stand for: a tenant, a call, and the rows that it reads.
//!
//! All of that follows from the key and the value, so a batch, a `put` or a refresh knows it as well
//! as a call does.

use std::hash::Hash;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::{AnyKey, Context, Core, Method, Setup};
use crate::dependency::{Basis, Seq};
use crate::pattern::{ANY_TABLE, Calls, KeyColumn, LooseHasher, Pattern, Patterns};
use crate::tier::Local;
use crate::types::{AnyItem, Key, ValueRef, View};

/// Without the passed parts, a tenant that is among those is not known.
type TenantOf<B, K> = fn(<B as Key>::View<'_>, Option<<K as Key>::View<'_>>) -> Option<u32>;
/// Hashes the bound parts that name the row.
type RowOf<B> = fn(<B as Key>::View<'_>, &mut LooseHasher);
type ReadsOf<B, K> =
    fn(<B as Key>::View<'_>, <K as Key>::View<'_>, Option<&dyn AnyItem>, &mut Patterns);

pub(crate) struct Schema<B: Key, K: Key> {
    pub(super) tenant: Option<TenantOf<B, K>>,
    row: Option<RowOf<B>>,
    reads: Option<ReadsOf<B, K>>,
    /// Some bound parts pick a view of the row, so one call has many keys.
    pub(super) has_views: bool,
    /// `None` without `reads`.
    pub(super) tables: Option<Vec<&'static str>>,
}

/// As a field, a `Schema` would keep a method's future from being `Send` when its key has a lifetime,
/// as `Cow<'static, str>` does.
pub(super) trait HiddenSchema<B: Key, K: Key>: Send + Sync {
    fn get(&self) -> &Schema<B, K>;
}

impl<B: Key, K: Key> HiddenSchema<B, K> for Schema<B, K> {
    fn get(&self) -> &Self {
        self
    }
}

#[allow(missing_docs, reason = "public only to expansions")]
impl<B: Key, K: Key> Setup<B, K> {
    fn schema(&mut self) -> &mut Schema<B, K> {
        let empty = Schema { tenant: None, row: None, reads: None, has_views: false, tables: None };
        self.schema.get_or_insert(empty)
    }

    /// What its calls go by: a name that other nodes know, or else a number of its own. Then its `alias`.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(super) fn identity(&self, context: &Context) -> (Calls, Option<Calls>, KeyColumn) {
        static METHODS: AtomicU32 = AtomicU32::new(0);
        #[cfg(feature = "redis")]
        if let Some(namespace) = &context.namespace {
            let (type_name, type_id) = match self.schema.as_ref().and_then(|schema| schema.row) {
                Some(_) => (std::any::type_name::<(B, K)>(), typeid::of::<(B, K)>()),
                None => (std::any::type_name::<K>(), typeid::of::<K>()),
            };
            let by_label = Calls::named(&self.name);
            let calls = self.sharing.as_ref().map_or(by_label, |it| it.calls());
            [calls, by_label].into_iter().for_each(|calls| namespace.add_method(calls));
            return (
                calls,
                Some(by_label).filter(|it| it.method != calls.method),
                KeyColumn::new(type_name, type_id, self.key_names, self.sharing.is_some()),
            );
        }
        (Calls { method: METHODS.fetch_add(1, Relaxed) }, None, KeyColumn::LOCAL)
    }

    pub fn tenant(mut self, tenant: TenantOf<B, K>) -> Self {
        self.schema().tenant = Some(tenant);
        self
    }

    pub fn row(mut self, row: RowOf<B>) -> Self {
        self.schema().row = Some(row);
        self
    }

    pub fn views(mut self) -> Self {
        self.schema().has_views = true;
        self
    }

    pub fn reads(mut self, tables: &[&'static str], reads: ReadsOf<B, K>) -> Self {
        let schema = self.schema();
        (schema.tables, schema.reads) = (Some(tables.into()), Some(reads));
        self
    }
}

impl<B: Key, K: Key> Method<B, K> {
    pub(super) fn schema(&self) -> Option<&Schema<B, K>> {
        self.schema.as_deref().map(HiddenSchema::get)
    }

    pub(super) fn tenant_of(&self, bound: B::View<'_>, key: Option<K::View<'_>>) -> Option<u32> {
        self.schema()?.tenant?(bound, key)
    }

    pub(super) fn has_views(&self) -> bool {
        self.schema().is_some_and(|schema| schema.has_views)
    }

    /// Hashes the parts that say which row is meant.
    fn hash_row(&self, (bound, key): View<'_, B, K>) -> LooseHasher {
        let mut hasher = LooseHasher::new(0);
        self.schema().and_then(|schema| schema.row).inspect(|row| row(bound, &mut hasher));
        key.hash(&mut hasher);
        hasher
    }

    fn hashes_its_data(&self, key: View<'_, B, K>) -> bool {
        self.tier.as_ref().is_some_and(|tier| tier.hashes_its_data(key))
    }

    /// Runs the expressions in `reads`, so no lock may be held.
    pub(super) fn reads(&self, (bound, key): View<'_, B, K>, value: ValueRef<'_>) -> Patterns {
        let mut patterns = Patterns::new();
        self.schema()
            .and_then(|it| it.reads)
            .inspect(|reads| reads(bound, key, value, &mut patterns));
        patterns
    }

    /// What the key's entry depends on, apart from the calls that its body makes.
    pub(super) fn own_patterns(&self, key: View<'_, B, K>, value: ValueRef<'_>) -> Patterns {
        let mut patterns = self.reads(key, value);
        if self.core.is_indexed {
            patterns.push(self.call(key));
            patterns.extend(self.core.alias.map(Calls::none));
        }
        patterns
    }
}

impl<B: Key, K: Key> Local<B, K> for Method<B, K> {
    /// It is the same for all of the call's views.
    fn call(&self, key: View<'_, B, K>) -> Pattern {
        let tenant = self.tenant_of(key.0, Some(key.1));
        let term = self.core.key_column.term(&self.hash_row(key), || self.hashes_its_data(key));
        self.core.calls.one(tenant, term)
    }

    #[cfg(feature = "redis")]
    fn is_portable(&self, key: View<'_, B, K>) -> bool {
        self.core.key_column.portable(&self.hash_row(key), || self.hashes_its_data(key)).is_some()
    }
}

impl Core {
    #[inline]
    pub(super) fn has_patterns(&self) -> bool {
        self.is_indexed | self.has_reads
    }

    /// `None` for an entry that needs no patterns of its own.
    #[inline]
    pub(super) fn basis_if_needed(
        &self,
        own: impl FnOnce() -> Patterns,
        inner: Option<&Basis>,
    ) -> Option<Basis> {
        match self.has_patterns() {
            true => Some(self.basis(own(), inner)),
            false => Some(self.basis(Patterns::new(), Some(inner?))),
        }
    }

    /// All that an entry depends on, given its own patterns and the calls that its body made.
    pub(super) fn basis(&self, own: Patterns, inner: Option<&Basis>) -> Basis {
        let mut basis = inner.cloned().unwrap_or_default();
        let says_nothing = !self.has_reads && basis.parts.is_empty();
        let patterns = &mut basis.part(&self.context.tracker, Seq::MAX).patterns;
        match patterns.is_empty() {
            true => *patterns = own,
            false => patterns.extend(own),
        }
        if says_nothing {
            patterns.push(Pattern::of(ANY_TABLE));
        }
        basis
    }
}

impl dyn AnyKey + '_ {
    pub(super) fn basis(&self, value: ValueRef<'_>, inner: Option<&Basis>) -> Option<Basis> {
        self.core().basis_if_needed(|| self.own_patterns(value), inner)
    }

    /// What a load that starts now will depend on, as far as that is known without running it.
    pub(super) fn expected_basis(&self) -> Basis {
        let tracker = &self.core().context.tracker;
        let mut basis =
            self.basis(None, None).unwrap_or_else(|| self.core().basis(Patterns::new(), None));
        basis.part(tracker, tracker.since());
        basis
    }
}
