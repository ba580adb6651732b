//! `#[cache_transaction]`: keeps the writes that are made inside a function until it has ended.

use std::cell::Cell;
use std::future::poll_fn;
use std::mem::{self, ManuallyDrop};
use std::pin::{Pin, pin};

use super::{Targets, as_one_step};
use crate::dependency::scope::{self, Flagged};
use crate::feed;
use crate::shard::step::Certainty;
use crate::sync::thread_local;
use crate::tier::Receipt;

#[derive(Default)]
struct Deferred {
    finished: Targets,
    /// Those whose own function was cancelled or panicked.
    in_doubt: Targets,
}

thread_local! {
    /// Those of the innermost transaction. Without a destructor, so that it works while a thread exits.
    static OPEN: Cell<Option<ManuallyDrop<Deferred>>> = const { Cell::new(None) };
}

fn exchange(deferred: Option<Deferred>) -> Option<Deferred> {
    OPEN.with(|open| open.replace(deferred.map(ManuallyDrop::new))).map(ManuallyDrop::into_inner)
}

/// Leaves the writes to the transaction that is running, or returns them if there is none.
pub(super) fn defer(targets: Targets, certainty: Certainty) -> Option<Targets> {
    let Some(mut deferred) = exchange(None) else { return Some(targets) };
    match certainty {
        Certainty::Finished => deferred.finished.extend(targets),
        Certainty::InDoubt => deferred.in_doubt.extend(targets),
    }
    exchange(Some(deferred));
    None
}

/// Dropped unfinished, it leaves its writes in doubt.
#[derive(Default)]
pub struct Transaction(Deferred);

struct Entered<'a> {
    transaction: &'a mut Transaction,
    outer: Option<Deferred>,
    _flagged: Flagged,
}

#[allow(missing_docs, reason = "public only to expansions")]
impl Transaction {
    pub fn new() -> Self {
        Self::default()
    }

    fn enter(&mut self) -> Entered<'_> {
        let outer = exchange(Some(mem::take(&mut self.0)));
        Entered { transaction: self, outer, _flagged: scope::enter_transaction() }
    }

    pub fn run<R>(&mut self, body: impl FnOnce() -> R) -> R {
        let _entered = self.enter();
        body()
    }

    pub async fn drive<R>(&mut self, body: impl Future<Output = R>) -> R {
        let mut running = Running { transaction: self, body: pin!(Some(body)) };
        poll_fn(|context| {
            let _entered = running.transaction.enter();
            running.body.as_mut().as_pin_mut().expect("it is there until the drop").poll(context)
        })
        .await
    }

    /// Inside another transaction, this only hands the writes on to that.
    pub fn finish(mut self) -> Receipt {
        let Deferred { finished, in_doubt } = mem::take(&mut self.0);
        let mut receipt = as_one_step(in_doubt, Certainty::InDoubt);
        receipt.join(as_one_step(finished, Certainty::Finished));
        if !scope::is_in_transaction() {
            receipt.join(feed::pass_commit());
        }
        receipt
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Deferred { mut finished, in_doubt } = mem::take(&mut self.0);
        finished.extend(in_doubt);
        as_one_step(finished, Certainty::InDoubt);
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.transaction.0 = exchange(self.outer.take()).unwrap_or_default();
    }
}

/// Drops a cancelled body inside its transaction, which thus gets the writes that this makes too.
struct Running<'a, F> {
    transaction: &'a mut Transaction,
    body: Pin<&'a mut Option<F>>,
}

impl<F> Drop for Running<'_, F> {
    fn drop(&mut self) {
        let _entered = self.transaction.enter();
        self.body.set(None);
    }
}
