//! Loads that end with nothing that their waiters can share.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, resume_unwind};

use cacheable_runtime::cacheable;
use futures::FutureExt;

use crate::scene::{Scene, longest};

struct NotClone;

impl Scene {
    #[cacheable]
    async fn failing(&self, failures: u64) -> Result<Option<u64>, NotClone> {
        if self.query().await <= failures { Err(NotClone) } else { Ok(Some(1)) }
    }

    #[cacheable]
    async fn panicking(&self) -> Option<u64> {
        self.query().await;
        resume_unwind(Box::new(()))
    }

    /// Answers with another key, as a case-insensitive column would.
    #[cacheable(batch = by_id)]
    async fn respelled(&self, ids: &[u64]) -> HashMap<u64, u64> {
        self.query().await;
        ids.iter().map(|&id| (id + 1, id)).collect()
    }

    /// The longest wait among `callers`, in load times.
    fn longest_wait<F: Future>(&self, callers: u64, call: impl Fn() -> F) -> u64 {
        longest(&self.time.run((0..callers).map(|_| self.time.after(0, call())))) / 100
    }
}

#[test]
fn nobody_waits_over_four_load_times_for_an_origin_that_keeps_failing() {
    let scene = Scene::new(&[100]);
    assert!(scene.longest_wait(5_000, || scene.failing(u64::MAX)) <= 4);
}

#[test]
fn one_failure_followed_by_success_costs_a_few_queries() {
    let scene = Scene::new(&[100]);
    assert_eq!(scene.longest_wait(5_000, || scene.failing(1)), 2);
    assert_eq!(scene.queries.count(), 3);
}

#[test]
fn callers_of_a_body_that_panics_do_not_take_turns() {
    let scene = Scene::new(&[100]);
    assert!(scene.longest_wait(40, || AssertUnwindSafe(scene.panicking()).catch_unwind()) <= 4);
}

#[test]
fn callers_of_a_batch_that_never_settles_their_key_do_not_take_turns() {
    let scene = Scene::new(&[100]);
    assert!(scene.longest_wait(40, || scene.respelled(&[1])) <= 4);
}
