//! Bounds the audits inside an audited body, which would multiply at each level of a recursion.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const NESTED_AUDITS: u32 = 1_000;

thread_local!(static ENCLOSING: RefCell<Option<Budget>> = const { RefCell::new(None) });

#[derive(Clone)]
pub(in crate::engine) struct Budget(Arc<AtomicU32>);

/// Restores the enclosing budget when it is dropped.
pub(in crate::engine) struct InAudit(Option<Budget>);

impl Budget {
    fn enclosing() -> Option<Self> {
        ENCLOSING.try_with(|it| it.borrow().clone()).ok().flatten()
    }

    /// That of the outermost audit.
    pub fn for_new_audit() -> Self {
        Self::enclosing().unwrap_or_else(|| Self(Arc::new(NESTED_AUDITS.into())))
    }

    /// Whether the running code may have one more audit.
    pub(super) fn take() -> bool {
        let take = |it: Self| it.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        Self::enclosing().is_none_or(|budget| take(budget).is_ok())
    }

    /// Hold the result while the audited body runs.
    #[cold]
    pub fn enter(&self) -> InAudit {
        InAudit(ENCLOSING.try_with(|it| it.replace(Some(self.clone()))).ok().flatten())
    }
}

impl Drop for InAudit {
    fn drop(&mut self) {
        let _ = ENCLOSING.try_with(|it| it.replace(self.0.take()));
    }
}
