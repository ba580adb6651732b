//! Cached calls as the rows of a table, whose columns are the method, the tenant and the key.

use super::{CALLS, Pattern, Term};

const METHOD: u32 = 0;
const TENANT: u32 = 1;
/// Whether the method has no tenants. It keeps the removal of one from reaching such a method.
const IS_SHARED: u32 = 2;
/// See `KeyColumn`. The columns in between are for tenants on their way to other nodes.
pub(super) const FIRST_KEY_COLUMN: u32 = 1 << 30;

/// Marks a tenant, such as an enum, for which another build may have another digest.
pub(super) const OF_THIS_BUILD: u32 = 1 << 31;

fn term(column: u32, value: u32) -> Option<Term> {
    Some(Term { column, value })
}

/// Makes the patterns of one method's calls.
#[derive(Clone, Copy)]
pub(crate) struct Calls {
    pub method: u32,
}

impl Calls {
    /// Those of the methods that go by this name on every node.
    #[cfg(feature = "redis")]
    pub fn named(name: &str) -> Self {
        Self { method: xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32 }
    }

    /// A read that only a write to all of these calls reaches.
    pub fn none(self) -> Pattern {
        self.one(None, Term { column: FIRST_KEY_COLUMN, value: 0 })
    }

    /// Stands for what the method has been given, in the values that are built on that.
    pub fn given(self) -> Pattern {
        Self { method: !self.method }.none()
    }

    pub fn of_tenant(tenant: u32) -> Pattern {
        Pattern::of(CALLS).with(term(TENANT, tenant)).with(term(IS_SHARED, 0))
    }

    /// All of the method's calls, or all that one tenant makes.
    #[inline]
    pub fn all(self, tenant: Option<u32>) -> Pattern {
        let tenant = tenant.and_then(|tenant| term(TENANT, tenant));
        Pattern::of(CALLS).with(term(METHOD, self.method)).with(tenant)
    }

    #[inline]
    pub fn one(self, tenant: Option<u32>, key: Term) -> Pattern {
        let (column, value) = tenant.map_or((IS_SHARED, 1), |tenant| (TENANT, tenant));
        let method = Term { column: METHOD, value: self.method };
        Pattern::new(CALLS, &[method, Term { column, value }, key])
    }
}

impl Pattern {
    /// The method, if this is a pattern of one method's calls.
    pub(crate) fn method(&self) -> Option<u32> {
        self.value_of(METHOD).filter(|_| self.table == CALLS)
    }

    /// The column of its key, if this is the pattern of one call.
    pub(crate) fn key_column(&self) -> Option<u32> {
        self.columns().last().filter(|&column| self.table == CALLS && column >= FIRST_KEY_COLUMN)
    }

    /// Marks the pattern of one call as an audit's drop, for every node to see. A call names one of
    /// these two columns, so naming both reaches the same entries.
    pub(crate) fn into_correction(self) -> Self {
        self.with(term(TENANT, 0)).with(term(IS_SHARED, 0))
    }

    pub(crate) fn is_correction(&self) -> bool {
        self.is_one_call() && self.value_of(TENANT).and(self.value_of(IS_SHARED)).is_some()
    }

    pub(crate) fn is_one_call(&self) -> bool {
        self.key_column().is_some()
    }
}

#[cfg(feature = "redis")]
impl Term {
    fn tenant_column_of_this_build() -> u32 {
        (super::program() as u32 % FIRST_KEY_COLUMN).max(IS_SHARED + 1)
    }

    pub(crate) fn for_other_nodes(self, table: super::TableId) -> Self {
        match (table, self.column) == (CALLS, TENANT) && self.value & OF_THIS_BUILD != 0 {
            true => Self { column: Self::tenant_column_of_this_build(), ..self },
            false => self,
        }
    }

    /// `None` for a tenant that means nothing to this build.
    pub(crate) fn for_this_node(self, table: super::TableId) -> Option<Self> {
        if table != CALLS || !(IS_SHARED + 1..FIRST_KEY_COLUMN).contains(&self.column) {
            return Some(self);
        }
        term(TENANT, self.value).filter(|_| self.column == Self::tenant_column_of_this_build())
    }
}
