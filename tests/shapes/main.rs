//! Every shape of function that the attributes accept, and what each does when it is called.

#![deny(warnings)]

#[path = "../support/mod.rs"]
mod support;

mod background;
mod batch_bypass;
mod batches;
mod bodies;
mod durations;
mod evictions;
mod futures;
mod generics;
mod impl_blocks;
mod isolation;
mod keys;
mod mocks;
mod not_found;
mod plain;
mod returns;
mod traits;

pub mod strict;

use cacheable_runtime::{Cache, ManualClock, Unavailable};
use support::Calls;

/// Defines a module's own `Repo`, which counts the runs of its bodies.
macro_rules! repo {
    () => {
        #[derive(Clone)]
        #[allow(dead_code, reason = "not every module moves the clock or has tenants")]
        struct Repo {
            cache: cacheable_runtime::Cache,
            clock: cacheable_runtime::ManualClock,
            calls: crate::support::Calls,
            tenant: u32,
        }

        impl Repo {
            fn new() -> Self {
                let (cache, clock) = crate::timed_cache();
                Self { cache, clock, calls: Default::default(), tenant: 0 }
            }

            /// Counts a run of a body.
            fn found<T>(&self, row: T) -> Option<T> {
                self.calls.record();
                Some(row)
            }
        }
    };
}
use repo;

fn timed_cache() -> (Cache, ManualClock) {
    let clock = ManualClock::new();
    (Cache::builder().clock(clock.clone()).build(), clock)
}

#[derive(Clone, Debug, PartialEq)]
struct Failed;

impl From<Unavailable> for Failed {
    fn from(_: Unavailable) -> Self {
        Self
    }
}

/// Asserts that `call` gives `expected` twice, and runs one body to do so.
#[track_caller]
fn assert_cached<T: PartialEq + std::fmt::Debug>(
    calls: &Calls,
    expected: T,
    mut call: impl FnMut() -> T,
) {
    let before = calls.count();
    assert_eq!(call(), expected, "the miss");
    assert_eq!(call(), expected, "the hit");
    assert_eq!(calls.count() - before, 1, "runs of the body");
}

/// Runs a future that must be `Send` and must not wait.
#[track_caller]
fn sent<T>(future: impl Future<Output = T> + Send) -> T {
    support::now(future)
}

/// Lets `strict` name the runtime as it does in the crate of edition 2021, which renames it.
extern crate cacheable_runtime as renamed;
