//! The permit for one load, which that load lends to the loads nested in it.
//!
//! A parent that waits for its children makes no query, so its slot serves them, one at a time. That
//! is why recursion works under a cap of one. Refusing a child would only waste its
//! parent's work, so children wait for the cap and the rate, and the breaker hears only of the parent.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread;

use futures_lite::FutureExt;

use super::breaker::Pass;
use super::{Limits, Unavailable};
use crate::sync::thread_local;
use crate::wait::{Probe, STALL, Semaphore, Slot};

thread_local! {
    /// The permits of the bodies that this thread is inside.
    static ENCLOSING: RefCell<Vec<Arc<Lender>>> = const { RefCell::new(Vec::new()) };
}

/// The part of a permit that nested loads use.
struct Lender {
    limits: Limits,
    /// With a cap on loads: the slot, and the turns that children take at it.
    slot: Option<(Slot, Arc<Semaphore>)>,
}

impl Lender {
    /// The innermost of the enclosing loads that has a permit from `limits`.
    fn enclosing(limits: &Limits) -> Option<Arc<Self>> {
        let find = |permits: &RefCell<Vec<Arc<Self>>>| {
            permits.borrow().iter().rfind(|permit| permit.limits.is(limits)).cloned()
        };
        ENCLOSING.try_with(find).ok()?
    }
}

pub(crate) struct Permit {
    // First, so that the breaker has heard before the next call gets the slot.
    pass: Option<Pass>,
    lender: Arc<Lender>,
    is_nested: bool,
}

/// The permits of the loads that some code is inside, outermost first.
#[derive(Default)]
pub(crate) struct HeldPermits(Vec<Arc<Lender>>);

/// Where a load expects its permit from.
#[derive(Clone)]
pub(crate) struct PermitSource {
    limits: Limits,
    lender: Option<Arc<Lender>>,
}

impl HeldPermits {
    pub fn of_running_code() -> Self {
        Self(ENCLOSING.try_with(|permits| permits.borrow().clone()).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one of these may be the permit that a load is waiting for.
    pub fn may_starve(&self, source: &PermitSource) -> bool {
        // Only the lender's own children can have borrowed from it.
        let is_lender =
            |held| source.lender.as_ref().is_none_or(|lender| Arc::ptr_eq(lender, held));
        let mut held = self.0.iter().filter(|held| held.limits.is(&source.limits));
        held.any(is_lender) && (source.lender.is_none() || held.next().is_some())
    }
}

impl Limits {
    pub(crate) fn source(&self) -> PermitSource {
        PermitSource { limits: self.clone(), lender: Lender::enclosing(self) }
    }

    /// Whether the running code is inside a load that has a permit from these.
    pub(crate) fn is_held(&self) -> bool {
        Lender::enclosing(self).is_some()
    }

    /// Waits for a place among the running loads. [`Permit::authorize`] has yet to allow the load.
    pub(crate) async fn reserve(&self, load: &Probe) -> Result<Permit, Unavailable> {
        let limits = &*self.0;
        let parent = Lender::enclosing(self);
        let now = limits.clock.now();
        // `authorize` asks the breaker again: a call should not queue in vain, and it may open meanwhile.
        if parent.is_none() && limits.breaker.as_ref().is_some_and(|breaker| breaker.refuses(now)) {
            return Err(Unavailable::BreakerOpen);
        }
        let slot = match (&limits.slots, parent.as_ref().and_then(|parent| parent.slot.as_ref())) {
            (None, _) => None,
            (Some(slots), Some((_, turns))) => {
                turns.acquire(load, None).or(slots.acquire(load, None)).await
            }
            (Some(slots), None) => {
                let queued = slots.acquire(load, Some(limits.max_queued));
                let slot = limits.clock.before(limits.clock.after(limits.max_wait), queued).await;
                Some(slot.flatten().ok_or(Unavailable::Overloaded)?)
            }
        };
        let slot = slot.map(|slot| (slot, Semaphore::new(1, STALL, &limits.clock)));
        let lender = Arc::new(Lender { limits: self.clone(), slot });
        Ok(Permit { pass: None, lender, is_nested: parent.is_some() })
    }

    /// A permit for a load that can be done without, if there is one to be had at once.
    pub(crate) fn try_permit(&self, load: &Probe) -> Option<Permit> {
        let context = &mut Context::from_waker(Waker::noop());
        let Poll::Ready(Ok(mut permit)) = pin!(self.reserve(load)).poll(context) else {
            return None;
        };
        permit.pass_breaker().ok()?;
        self.0.rate.as_ref().is_none_or(|rate| rate.try_book_spare()).then_some(permit)
    }
}

impl Permit {
    fn pass_breaker(&mut self) -> Result<(), Unavailable> {
        let limits = &*self.lender.limits.0;
        if let Some(breaker) = limits.breaker.as_ref().filter(|_| !self.is_nested) {
            self.pass = Some(breaker.pass().ok_or(Unavailable::BreakerOpen)?);
        }
        Ok(())
    }

    /// Applies the breaker and the rate.
    pub async fn authorize(&mut self, load: &Probe) -> Result<(), Unavailable> {
        self.pass_breaker()?;
        match &self.lender.limits.0.rate {
            Some(rate) if self.is_nested => rate.wait(load).await,
            Some(rate) if !rate.try_book() => return Err(Unavailable::RateLimited),
            _ => {}
        }
        Ok(())
    }

    /// Hold the result while the load's body runs.
    pub fn lend(&self) -> Lending {
        let _ = ENCLOSING.try_with(|permits| permits.borrow_mut().push(Arc::clone(&self.lender)));
        Lending(())
    }

    pub fn finish(&mut self, succeeded: bool) {
        if let Some(pass) = &mut self.pass {
            pass.succeeded = Some(succeeded);
        }
    }
}

impl Drop for Permit {
    /// A panic is a failure. A cancelled load says nothing about the database.
    fn drop(&mut self) {
        if let (Some(pass), true) = (&mut self.pass, thread::panicking()) {
            pass.succeeded.get_or_insert(false);
        }
    }
}

pub(crate) struct Lending(());

impl Drop for Lending {
    fn drop(&mut self) {
        let _ = ENCLOSING.try_with(|permits| permits.borrow_mut().pop());
    }
}
